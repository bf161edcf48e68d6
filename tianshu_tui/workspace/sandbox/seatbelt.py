"""The sandbox on macOS: `sandbox-exec` with a profile for each command, and temp folders that Apple's tools accept."""

import os
import re
import secrets
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

from tianshu_tui.workspace.sandbox.backend import NoSandbox
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.remedies import Remedy
from tianshu_tui.workspace.sandbox.seatbelt_profile import profile_arguments
from tianshu_tui.workspace.sandbox.storage import remove

_SANDBOX_EXEC, _GETCONF, _NETSTAT = "/usr/bin/sandbox-exec", "/usr/bin/getconf", "/usr/sbin/netstat"


class Seatbelt:
    name = "Seatbelt"

    def __init__(self, temp: Path, is_open: Callable[[int], bool]) -> None:
        """`is_open` says whether commands may connect to a port of this machine."""
        self.overlaid: set[str] = set()
        # When one of these fails, a script goes on with an emptied file or an empty path, so it must be found first.
        self.trials = {
            "TMPDIR cannot be written": 'touch "$TMPDIR"',
            "mktemp fails": 'rmdir "$(mktemp -d)"',
            "a here-document fails in sh": "/bin/sh -c 'cat <<END\nEND'",
            "a here-document fails in zsh": "zsh -fc 'cat <<END\nEND'",
        }
        self._is_open = is_open
        self._host_ports: set[int] = set()
        self._suffix = f"tianshu-{secrets.token_hex(4)}"
        # Apple's libraries ask the system for the user's temp and cache folders, and add the suffix to its answer.
        self._users_temp, users_cache = (
            os.path.realpath(_output(_GETCONF, f"DARWIN_USER_{kind}_DIR").strip()) for kind in ("TEMP", "CACHE")
        )
        self._own_folders = [f"{folder}/{self._suffix}" for folder in (self._users_temp, users_cache)]
        for folder in self._own_folders:
            os.mkdir(folder, 0o700)
        self._temps = [os.path.realpath(temp), *self._own_folders]
        # A socket's path holds only 103 bytes, so commands get a short link to the project's temp folder.
        self._link = f"/tmp/{self._suffix}"
        os.symlink(self._temps[0], self._link)
        self.temp = f"{self._link}/"  # With the slash, `find` and `ls` look inside the link.

    def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        return socket.socket(family, kind, protocol)

    def hide_shared(self, layout: PathLayout) -> None:
        layout.hide(["/tmp", "/var/tmp", "/Volumes", self._users_temp])

    def variables(self) -> dict[str, str]:
        # Java would connect to ::ffff:127.0.0.1, which a profile has no way to allow without allowing every host.
        java = f"-Djava.net.preferIPv4Stack=true -Djava.io.tmpdir={self.temp}"
        return {
            "TMPDIR": self.temp,
            "TMPPREFIX": f"{self.temp}zsh",
            "DIRHELPER_USER_DIR_SUFFIX": self._suffix,
            "xcrun_db": f"{self.temp}xcrun_db",  # The real one tells /usr/bin/git and cc which program to run.
            "CLANG_MODULE_CACHE_PATH": f"{self.temp}clang-modules",
            "JAVA_TOOL_OPTIONS": f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {java}".lstrip(),
        }

    def argv_prefix(self, layout: PathLayout, cwd: Path, *, alone: bool, offline: bool = False) -> list[str]:
        # Commands share the host's loopback, so only when none runs is every open port known to be the host's.
        if alone:
            listing = _output(_NETSTAT, "-an", "-p", "tcp")
            self._host_ports = {int(port) for port in re.findall(r"\.(\d+) +\*\.\* +LISTEN", listing)}
        layout.allow_write(self._temps)
        closed = [port for port in sorted(self._host_ports) if not self._is_open(port)]
        return [_SANDBOX_EXEC, *profile_arguments(layout, self._temps, closed, offline=offline)]

    def remedy(self) -> Remedy:
        return Remedy("Seatbelt cannot start inside another sandbox. If this is none, please report it.")

    def close(self) -> None:
        for path in (self._link, *self._own_folders):
            remove(path)


def _output(*argv: str) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise NoSandbox("Seatbelt fails here", f'{argv[0]} says "{done.stderr.strip()}".')
    return done.stdout
