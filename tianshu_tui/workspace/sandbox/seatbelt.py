"""The sandbox on macOS: a Seatbelt profile for each command. Of two rules that match, the later one wins."""

import os
import re
import socket
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.worker_task import preview_socket

_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo", "com.apple.system.opendirectoryd.membership", "com.apple.logd",
    "com.apple.system.logger", "com.apple.system.notification_center", "com.apple.bsd.dirhelper",
    "com.apple.trustd.agent", "com.apple.FSEvents",
)  # fmt: skip
_BASE = f"""(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read*)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup {" ".join(f'(global-name "{name}")' for name in _SERVICES)})
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(deny file-read-data (regex #"^/dev/ttys[0-9]+$"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_RULES = {
    "write": ["allow file-read-data file-write*"],
    "read": ["allow file-read-data", "deny file-write*"],
    "hidden": ["deny file-read-data file-write*"],
}


class Seatbelt:
    name = "Seatbelt"

    def __init__(self, temp: Path, is_open: Callable[[int], bool]) -> None:
        """`is_open` says whether commands may connect to a port of this machine."""
        self.temp = str(temp)
        self.overlaid: set[str] = set()
        self._is_open = is_open
        self._host_ports: set[int] = set()

    def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        return socket.socket(family, kind, protocol)

    def hide_shared(self, layout: PathLayout) -> None:
        layout.hide(["/tmp", "/Volumes"])

    def argv_prefix(self, layout: PathLayout, cwd: Path, *, alone: bool, offline: bool = False) -> list[str]:
        # Commands share the host's loopback, so only when none runs is every open port known to be the host's.
        if alone:
            listing = subprocess.run(["/usr/sbin/netstat", "-an", "-p", "tcp"], capture_output=True, text=True)
            self._host_ports = {int(port) for port in re.findall(r"\.(\d+) +\*\.\* +LISTEN", listing.stdout)}
        layout.allow_write([self.temp])
        closed = [port for port in sorted(self._host_ports) if not self._is_open(port)]
        return ["/usr/bin/sandbox-exec", *profile_arguments(layout, self.temp, closed, offline=offline)]

    def close(self) -> None:
        """Nothing runs between commands."""


def profile_arguments(
    layout: PathLayout, temp: str, closed_ports: Iterable[int], *, offline: bool = False
) -> list[str]:
    """Builds sandbox-exec's arguments. Paths are passed as parameters, so that no file name can be read as a rule."""
    paths: list[str] = []

    def parameter(path: str) -> str:
        paths.append(os.path.normpath(path))
        return f'(param "P{len(paths) - 1}")'

    rules = [_BASE, *(f'(deny network-outbound (remote ip "localhost:{port}"))' for port in closed_ports)]
    rules += ['(deny network-outbound (remote ip "localhost:*"))'] if offline else []
    subpath = f"(subpath {parameter(temp)})"
    rules += ["(allow system-socket (socket-domain AF_UNIX))"]
    rules += [f"(allow network-bind (local unix-socket {subpath}))"]
    rules += [f"(allow network-outbound (remote unix-socket {subpath}))"]
    if previews := preview_socket():
        rules += [f"(allow network-outbound (remote unix-socket (literal {parameter(previews)})))"]
    for path, access in layout.entries():
        subpath = f"(subpath {parameter(path)})"
        rules += [f"({rule} {subpath})" for rule in _RULES[access]]
    rules += [f"(deny file-write-unlink (literal {parameter(folder)}))" for folder in layout.pinned()]
    return ["-p", "\n".join(rules), *(f"-DP{number}={path}" for number, path in enumerate(paths)), "--"]
