"""Builds the environment of a sandboxed command, with secrets removed and the proxy set."""

import re
from collections.abc import Mapping

NPM_LOGIN = re.compile(r"(?im)^.*(_auth|_password|://[^/\s]*@).*$")

SECRET_NAME = re.compile(
    r"(?i)(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|APIKEY)S?|KEY|PASS|PASSPHRASE|CREDENTIALS?|AUTH|COOKIE|DSN|PAT)(_|$)"
)
LOGIN_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_REGISTRY_NAME = re.compile(r"(?i)(PIP|UV)_\w*INDEX\w*|(NPM_CONFIG|YARN)_REGISTRY|GOPROXY|CARGO_REGISTRIES_\w+_INDEX")
# These point to sockets and proxies that the sandbox cannot reach.
_HOST_ONLY = re.compile(r"(?i)(HTTPS?|ALL|NO|FTP|NPM_CONFIG(_HTTPS)?|PIP)_PROXY|(WAYLAND_)?DISPLAY|TMUX|DBUS_\w+")


def registry_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if _REGISTRY_NAME.fullmatch(name)}


def registry_passwords(variables: Mapping[str, str]) -> list[str]:
    """Package installs need these passwords, so commands get them, and they are masked in the output."""
    return LOGIN_IN_URL.findall(" ".join(registry_variables(variables).values()))


def sandboxed(variables: Mapping[str, str], temp: str, proxy_port: int) -> dict[str, str]:
    kept = {name: value for name, value in variables.items() if not _is_withheld(name, value)}
    proxy = f"http://127.0.0.1:{proxy_port}"
    network = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}
    network |= {name.upper(): value for name, value in network.items()}
    # These tools take the proxy from nowhere else, or prefer one in their own settings.
    network |= dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "CARGO_HTTP_PROXY"), proxy)
    return kept | registry_variables(variables) | network | {"TMPDIR": temp, "TIANSHU_SANDBOX": "1"}


def with_java_proxy(variables: dict[str, str], proxy_port: int) -> dict[str, str]:
    """Java ignores `https_proxy`. `JAVA_TOOL_OPTIONS` would reach every program, but each would then print it."""
    options = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={proxy_port}" for scheme in ("http", "https")]
    # From 3.9, Maven heeds Java's proxy only if it is told to.
    added = {"GRADLE_OPTS": options, "MAVEN_OPTS": [*options, "-Daether.connector.http.useSystemProperties=true"]}
    return variables | {name: " ".join([variables.get(name, ""), *more]).lstrip() for name, more in added.items()}


def _is_withheld(name: str, value: str) -> bool:
    if name.startswith("GIT_CONFIG_KEY_"):  # This KEY is the name of a git setting, not a secret.
        return False
    return bool(SECRET_NAME.search(name) or LOGIN_IN_URL.search(value) or _HOST_ONLY.fullmatch(name))
