"""Points tools to the project's own cache folder wherever the one that they would use is read-only in the sandbox.

That is so on macOS, where Linux refuses an overlay, and for a cache outside the home folder.
"""

import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from tianshu_tui.workspace.sandbox.layout import PathLayout

_CACHE_VARIABLE = re.compile(r"(?i)\w*CACHE(_?(DIR|HOME|FOLDER|PATH))?")
# Most tools follow XDG_CACHE_HOME. These do not, and each has the folder that it uses by default.
_DEFAULTS = {
    "XDG_CACHE_HOME": "~/.cache", "npm_config_cache": "~/.npm", "YARN_GLOBAL_FOLDER": "~/.yarn/berry",
    "BUN_INSTALL_CACHE_DIR": "~/.bun/install/cache", "CARGO_HOME": "~/.cargo", "GOPATH": "~/go",
    "GRADLE_USER_HOME": "~/.gradle", "NUGET_PACKAGES": "~/.nuget/packages",
}  # fmt: skip
_IN_LIBRARY = (
    "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "GOCACHE", "YARN_CACHE_FOLDER", "DENO_DIR", "COMPOSER_CACHE_DIR", "CCACHE_DIR",
    "npm_package_config_node_gyp_devdir",
)  # fmt: skip
_SETTINGS = {"CARGO_HOME": ("config.toml", "config"), "GRADLE_USER_HOME": ("init.gradle", "init.d")}


def cache_variables(layout: PathLayout, home: Path, cache: Path) -> dict[str, str]:
    """Also makes `cache` writable, if any tool is sent there."""

    def is_read_only(place: str) -> bool:
        return layout.access(os.path.realpath(place)) not in ("write", "private")

    defaults = _DEFAULTS | (dict.fromkeys(_IN_LIBRARY, "~/Library/Caches") if sys.platform == "darwin" else {})
    places = {name: f"{home}{place[1:]}" for name, place in defaults.items()}
    for name, value in os.environ.items():
        if os.path.isabs(value) and (name in defaults or _CACHE_VARIABLE.fullmatch(name)):
            places[name] = value
    moved = {name: cache / name.lower() for name, place in places.items() if is_read_only(place)}
    for name in moved.keys() & _SETTINGS:
        _link_settings(Path(places[name]), moved[name], _SETTINGS[name])
    variables = {name: str(folder) for name, folder in moved.items()}
    if "GOPATH" in moved and os.path.isabs(binaries := os.environ.get("GOBIN") or f"{places['GOPATH']}/bin"):
        variables["GOBIN"] = binaries  # An install must fail, not seem to work.
    if is_read_only(f"{home}/.m2/repository"):
        variables |= _with_option("MAVEN_OPTS", f"-Dmaven.repo.local={cache}/maven")
    layout.allow_write([cache] if variables else [])
    if "GRADLE_USER_HOME" not in moved:
        # In the usual list, Gradle would find the user's own daemon, and ask it to run the build outside the sandbox.
        daemons = f"{places['GRADLE_USER_HOME']}/daemon/sandbox"
        variables |= _with_option("GRADLE_OPTS", shlex.quote(f"-Dorg.gradle.daemon.registry.base={daemons}"))
    return variables


def _with_option(name: str, option: str) -> dict[str, str]:
    return {name: f"{os.environ.get(name, '')} {option}".lstrip()}


def _link_settings(real: Path, private: Path, names: tuple[str, ...]) -> None:
    for name in names:
        with suppress(OSError):
            # A command can put a link in the folder's place, which must not be followed from outside the sandbox.
            if sys.platform != "win32" and os.path.exists(real / name):
                private.mkdir(exist_ok=True)
                folder = os.open(private, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
                try:
                    os.symlink(real / name, name, dir_fd=folder)
                finally:
                    os.close(folder)
