"""A mount namespace that bubblewrap fills once, and that commands start from for as long as it is up to date.

bubblewrap reads the whole mount table for each file that it mounts, so a real home folder is too slow to mount anew for
each command. No process stays in a view, as a command could kill it: an open file keeps the namespace alive.
"""

import os
import socket
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack, suppress

_TIMEOUT_SECONDS = 10


class MountView:
    def __init__(self, bwrap: list[str], options: list[str], proc: str) -> None:
        """`bwrap` starts bubblewrap among the processes that the folder `proc` lists. Raises `OSError`."""
        self._scripts: list[str] = []
        self._options, before = options, _stats(options)
        ours, theirs = socket.socketpair()
        ours.settimeout(_TIMEOUT_SECONDS)
        with ours, ExitStack() as files:
            with theirs:
                argv, end = [*bwrap, *options, "/bin/sh", "-c", "echo $$; read -r _"], theirs.fileno()
                shell = subprocess.Popen(argv, stdin=end, stdout=end, stderr=end, env={}, start_new_session=True)
            files.callback(shell.wait)
            files.callback(shell.kill)
            if not (said := ours.recv(1 << 16).decode(errors="replace").strip()).isdigit():
                raise OSError(said)
            self._namespace = files.enter_context(open(f"{proc}/{said}/ns/mnt", "rb", buffering=0))
            self._table = files.enter_context(open(f"{proc}/{said}/mountinfo", "rb", buffering=0))
            self._mounts = self._table.readall()
            ours.send(b"\n")
            if ours.recv(1) or shell.wait():  # Had the shell been killed, its pid could have been another's.
                raise OSError("bubblewrap was ended from outside")
            files.pop_all()
        # A file that was replaced meanwhile may have lost its mount before the table was read.
        self._inodes = [each[:2] for each in before] if before == _stats(options) else None

    @property
    def path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self._namespace.fileno()}"

    @property
    def is_needed(self) -> bool:
        return any(map(os.path.exists, self._scripts))

    def keep_for(self, scripts: Iterable[str]) -> None:
        """A command may have yet to enter the view for as long as its script exists."""
        self._scripts = [*filter(os.path.exists, self._scripts), *scripts]

    def is_current(self, options: list[str]) -> bool:
        """A mount goes on showing a file that was replaced, and it moves or vanishes with the file that it covers."""
        if options != self._options or self._inodes != [each[:2] for each in _stats(options)]:
            return False
        self._table.seek(0)
        return self._table.readall() == self._mounts

    def close(self) -> None:
        """Commands that have started keep their copy of it."""
        self._namespace.close()
        self._table.close()


def _stats(options: list[str]) -> list[tuple[int, int, int]]:
    stats = []
    for path in dict.fromkeys(option for option in options if option.startswith("/")):
        with suppress(OSError):
            stat = os.stat(path)
            stats.append((stat.st_dev, stat.st_ino, stat.st_ctime_ns))
    return stats
