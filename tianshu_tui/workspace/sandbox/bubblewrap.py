"""The sandbox on Linux.

A session's commands share one network and one process table, which `namespace_init` keeps alive. Each command joins
them, and a `MountView` of the files, with nsenter. bubblewrap then gives it its own copy of those mounts, in its own
user namespace, so it cannot undo them or enter another's.
"""

import json
import os
import shutil
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from glob import glob
from itertools import chain
from pathlib import Path

from tianshu_tui.workspace.sandbox.backend import NoSandbox, Overlay
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.mounts import PLAIN_ROOT, mount_options
from tianshu_tui.workspace.sandbox.remedies import Remedy, namespaces_remedy
from tianshu_tui.workspace.sandbox.view import MountView
from tianshu_tui.workspace.sandbox.worker_task import preview_socket

# The user's PATH is never used: it often starts with a project folder, where a command could put its own bwrap.
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
_PACKAGES = {"bwrap": "bubblewrap", "nsenter": "util-linux", "env": "coreutils"}
_INIT_SCRIPT = str(Path(__file__).with_name("namespace_init.py"))
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/run")
_SIGNALS = "HUP,INT,QUIT,TERM"  # The wrappers ignore these signals, and `env` restores them for the command.
_TIMEOUT_SECONDS = 10


class Bubblewrap:
    name = "bubblewrap"
    temp = "/tmp"

    def __init__(self, state: Path, scripts: Path, temp: Path, overlays: Sequence[Overlay]) -> None:
        self._private_temp, self._state, self._channel_lock = str(temp), state, threading.Lock()
        self._scripts = str(scripts)
        self._views: list[MountView] = []  # The newest is the last.
        self.trials: dict[str, str] = {}
        self.overlaid: set[str] = set()
        self._bwrap, self._nsenter, self._env = map(_find_program, _PACKAGES)
        self._shared = [*_SHARED_FOLDERS, *glob("/mnt/?/Users")]  # Under WSL, Windows' home folders are in /mnt.
        self._channel, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.settimeout(_TIMEOUT_SECONDS)
        namespaces = ["--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--as-pid-1"]
        options = ["--dev-bind", "/", "/", "--ro-bind", "/", PLAIN_ROOT, "--proc", "/proc", "--chdir", "/"]
        options += ["--cap-drop", "ALL"]
        # Mounting overlays needs these capabilities. Commands run in a nested namespace, where they do not apply.
        options += [arg for name in ("SYS_ADMIN", "DAC_OVERRIDE", "FOWNER") for arg in ("--cap-add", f"CAP_{name}")]
        init_argv = [sys.executable, "-I", "-S", _INIT_SCRIPT, str(state), *chain(*overlays)]
        with child_socket:
            self._init = subprocess.Popen(
                [self._bwrap, *namespaces, *options, "--info-fd", "1", *init_argv],
                stdin=child_socket.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        assert self._init.stdout and self._init.stderr
        with self._init.stdout as info, self._init.stderr as errors:
            try:
                self._pid = json.loads(info.read())["child-pid"]
                self.overlaid = {overlays[number].folder for number in json.loads(self._channel.recv(1 << 16))}
                self.new_socket(socket.AF_INET).close()
            except (OSError, ValueError):
                self.close()
                stderr, remedy = errors.read().decode(errors="replace").strip(), self.remedy()
                advice = f'It says "{stderr}". {remedy.advice}'
                raise NoSandbox("bubblewrap cannot start", advice, remedy.steps) from None

    def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        for descriptor in self._request(bytes((family, kind, protocol))):
            os.set_inheritable(descriptor, False)
            return socket.socket(family, kind, protocol, descriptor)
        raise OSError("The sandbox could not make a socket.")

    def hide_shared(self, layout: PathLayout) -> None:
        layout.hide(self._shared)

    def variables(self) -> dict[str, str]:
        return {}

    def remedy(self) -> Remedy:
        return namespaces_remedy(self._bwrap)

    def argv_prefix(self, layout: PathLayout, cwd: Path, *, alone: bool, offline: bool = False) -> list[str]:
        if self._init.poll() is not None:  # Another process may have its pid by now.
            raise NoSandbox("it was ended from outside", "Restart Tianshu.")
        layout.hide(_host_sockets())
        for_view, for_command = mount_options(layout, cwd, self._private_temp, self._scripts)
        view = self._view_for(for_view)
        view.keep_for(path for path, _ in layout.entries() if path.startswith(f"{self._scripts}/"))
        network = ["--unshare-net"] if offline else []
        options = [*network, *for_command, "--chdir", str(cwd)]
        return [*self._bwrap_in(view.path), *options, self._env, f"--default-signal={_SIGNALS}"]

    def close(self) -> None:
        for view in self._views:
            view.close()
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._init.wait(_TIMEOUT_SECONDS)
        with suppress(OSError, ValueError):  # The state folder's mount point would litter the lasting /tmp.
            os.rmdir(Path(self._private_temp, *self._state.relative_to("/tmp").parts[:1]))

    def _request(self, message: bytes) -> list[int]:
        with self._channel_lock:
            self._channel.send(message)
            if sys.platform == "win32":
                raise OSError("Windows cannot pass descriptors.")
            return socket.recv_fds(self._channel, 1, 1)[1]

    def _bwrap_in(self, mounts: str) -> list[str]:
        joined = (f"--target={self._pid}", f"--mount={mounts}", "--preserve-credentials", "-U", "-n", "-p", "-i")
        return [self._nsenter, *joined, self._bwrap, "--unshare-user", "--cap-drop", "ALL"]

    def _view_for(self, options: list[str]) -> MountView:
        current = self._views[-1] if self._views and self._views[-1].is_current(options) else None
        for view in [view for view in self._views if view is not current and not view.is_needed]:
            self._views.remove(view)
            view.close()
        if self.overlaid:  # An overlay cannot forget a path on which an old view has a mount, so this comes second.
            self._request(b"R")
        if not current:
            init = f"/proc/{self._pid}"
            self._views.append(MountView(self._bwrap_in(f"{init}/ns/mnt"), options, f"{init}/root/proc"))
        return self._views[-1]


def _find_program(name: str) -> str:
    if path := shutil.which(name, path=_SYSTEM_PATH):
        return path
    package = _PACKAGES[name]
    raise NoSandbox(f"install {package}", f"Run `sudo apt install {package}` or the like, and restart Tianshu.")


def _host_sockets() -> list[str]:
    """Lists the host's Unix sockets. They must be hidden, since a read-only mount still lets a command connect."""
    rows = (line.split(maxsplit=7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
    paths = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
    paths |= {os.environ.get(name, "").removeprefix("unix://") for name in ("SSH_AUTH_SOCK", "DOCKER_HOST")}
    return [path for path in paths - {preview_socket()} if _is_socket(path)]


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
