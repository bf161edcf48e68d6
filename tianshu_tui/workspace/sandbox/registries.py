"""The package registries that pass without a question: the public ones, and those in the user's own settings."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tianshu_tui.workspace.sandbox.environment import registry_variables
from tianshu_tui.workspace.sandbox.repositories import read_small

_PUBLIC_DOMAINS: tuple[str, ...] = ()
# A project's own settings are not among these: whoever wrote the project would choose the host.
_SETTINGS = (
    "/etc/pip.conf", "~/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "~/.config/pip/pip.conf", "$PIP_CONFIG_FILE",
    "~/Library/Application Support/pip/pip.conf", "/etc/uv/uv.toml", "~/.config/uv/uv.toml", "~/.npmrc", "~/.yarnrc",
    "~/.yarnrc.yml", "$NPM_CONFIG_USERCONFIG", "~/.cargo/config.toml", "~/.cargo/config", "$CARGO_HOME/config.toml",
    "~/.config/go/env", "~/Library/Application Support/go/env",
)  # fmt: skip
_REGISTRY_SETTING = re.compile(
    r"(?im)^[ \t]*[\w@:-]*(?:index(?:[-_]url)?|registry(?:server)?|goproxy|\burl)\b(.*(?:\n[ \t]+https?:.*)*)"
)
_URL = re.compile(r"https?://[^\s\"',|]+")


class Registries:
    def __init__(self) -> None:
        texts = list(registry_variables(os.environ).values())
        for name in _SETTINGS:
            if (path := Path(os.path.expandvars(name)).expanduser()).is_absolute():
                texts += _REGISTRY_SETTING.findall(read_small(path))
        self._own: set[tuple[str, int]] = set()
        for url in _URL.findall(" ".join(texts)):
            with suppress(ValueError):
                self._own.add(address_of(url))

    def include(self, host: str, port: int) -> bool:
        is_public = port == 443 and any(f".{host}".endswith(f".{domain}") for domain in _PUBLIC_DOMAINS)
        return is_public or (host, port) in self._own


def address_of(url: str) -> tuple[str, int]:
    """Raises `ValueError`. Every way to write this machine's name gives `localhost`."""
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    if not re.fullmatch(r"[a-z0-9_.:-]{1,253}", host):
        raise ValueError("it names no host")
    local = host in ("127.0.0.1", "::1", "0.0.0.0")
    return "localhost" if local else host, parts.port or (443 if parts.scheme == "https" else 80)
