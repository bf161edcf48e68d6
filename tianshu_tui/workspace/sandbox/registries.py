"""Finds the package registries that commands may reach without asking: those in the user's own tools and settings."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tianshu_tui.config.programs import find_program, trusted_environment
from tianshu_tui.workspace.sandbox.environment import registry_variables
from tianshu_tui.workspace.sandbox.repositories import read_small
from tianshu_tui.workspace.sandbox.tool_settings import maven_registries

_TIMEOUT_SECONDS = 10
# This prints pip's default index and download hosts. Without an installed pip, it uses the one bundled for `venv`.
_PRINT_PIP_HOSTS = """
import glob, sys, sysconfig
for folder in (sysconfig.get_path("stdlib") + "/ensurepip/_bundled", "/usr/share/python-wheels"):
    sys.path += glob.glob(folder + "/pip-*.whl")
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)
"""
_DEFAULTS_COMMANDS = (("npm", "config", "get", "registry"), ("go", "env", "GOPROXY"), ("gem", "sources", "--list"))
# A project's own settings are left out, because its author could name any host there.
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
        texts = [*registry_variables(os.environ).values(), *maven_registries(Path.home())]
        for name in _SETTINGS:
            if (path := Path(os.path.expandvars(name)).expanduser()).is_absolute():
                texts += _REGISTRY_SETTING.findall(read_small(path))
        self._known = _addresses_in(" ".join(texts))
        self._loading: asyncio.Task[None] | None = None

    def include(self, host: str, port: int) -> bool:
        return (host, port) in self._known

    async def load_defaults(self) -> None:
        """Adds the default registries of pip, npm, go and gem. It runs those programs, but only once."""
        self._loading = self._loading or asyncio.create_task(self._load())
        await asyncio.shield(self._loading)

    async def _load(self) -> None:
        commands = [[sys.executable, "-I", "-c", _PRINT_PIP_HOSTS]]
        commands += [[program, *rest] for name, *rest in _DEFAULTS_COMMANDS if (program := find_program(name))]
        outputs = await asyncio.gather(*(asyncio.to_thread(_output_of, command) for command in commands))
        self._known |= _addresses_in(" ".join(outputs))


def _output_of(command: list[str]) -> str:
    """The command runs in the home folder, so that no project's settings apply."""
    environment = trusted_environment() | {"npm_config_update_notifier": "false", "GOTOOLCHAIN": "local"}
    try:
        done = subprocess.run(
            command, cwd=Path.home(), env=environment, input=b"", capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


def _addresses_in(text: str) -> set[tuple[str, int]]:
    addresses = set()
    for url in _URL.findall(text):
        with suppress(ValueError):
            addresses.add(address_of(url))
    return addresses


def address_of(url: str) -> tuple[str, int]:
    """Returns the host and port, or raises `ValueError`. Every loopback spelling becomes `localhost`."""
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".")
    if not re.fullmatch(r"[a-z0-9_.:-]{1,253}", host):
        raise ValueError("it names no host")
    local = host in ("127.0.0.1", "::1", "0.0.0.0")
    return "localhost" if local else host, parts.port or (443 if parts.scheme == "https" else 80)
