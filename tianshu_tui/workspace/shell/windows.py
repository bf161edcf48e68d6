"""Runs a command on Windows, with its output on a pipe."""

import os
import queue
import subprocess
import threading
from contextlib import suppress

import psutil

from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.process import Launch, TerminalSize

# A hidden console of its own keeps the command off the user's. Only Windows has the flag.
_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_LAST_OUTPUT_SECONDS = 0.2


class WindowsProcess:
    def __init__(self, launch: Launch) -> None:
        self.status: int | None = None
        self.raw = False
        self._mark = tree.new_mark()
        self._closed = False
        self._queue: queue.Queue[bytes | int] = queue.Queue(maxsize=16)
        self._shell = subprocess.Popen(
            launch.argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=launch.cwd,
            env={**launch.env, "TERM": "dumb", tree.MARK: self._mark},
            creationflags=_FLAGS,
        )
        # Windows cannot wait for a pipe and a process at once, so each gets a thread.
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        threading.Thread(target=self._await_exit, daemon=True).start()

    def read(self, timeout: float) -> bytes:
        with suppress(queue.Empty):
            item = self._queue.get(timeout=timeout)
            if isinstance(item, bytes):
                return item
            self.status = item
        return b""

    def members(self, *, thorough: bool = False) -> list[psutil.Process]:
        shell = {self._shell.pid} if self._shell.poll() is None else set()
        return tree.live_processes(tree.related_pids(shell, self._mark))

    def waiting(self) -> None:
        return None

    def type(self, keys: bytes) -> int:
        return len(keys)

    def resize(self, size: TerminalSize) -> None:
        """A pipe has no size."""

    def kill(self) -> None:
        self._shell.kill()

    def close(self) -> None:
        self._closed = True
        self.kill()

    def _read_output(self) -> None:
        assert self._shell.stdout
        with self._shell.stdout as output:
            while not self._closed and (data := os.read(output.fileno(), 65536)):
                self._enqueue(data)

    def _await_exit(self) -> None:
        status = self._shell.wait()
        self._reader.join(_LAST_OUTPUT_SECONDS)
        self._enqueue(status)

    def _enqueue(self, item: bytes | int) -> None:
        while not self._closed:
            with suppress(queue.Full):
                return self._queue.put(item, timeout=1)
        return None
