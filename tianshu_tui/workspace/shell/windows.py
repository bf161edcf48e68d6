"""A command on Windows, over a pipe."""

import os
import queue
import subprocess
import threading
from contextlib import suppress

import psutil

from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.spawn import Launch, Size

# A hidden console of its own keeps the command off the user's. Only Windows has the flag.
_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_LAST_OUTPUT_SECONDS = 0.2


class WindowsProcess:
    def __init__(self, launch: Launch) -> None:
        self.status: int | None = None
        self.raw = False
        self._mark = tree.new_mark()
        self._closed = False
        self._news: queue.Queue[bytes | int] = queue.Queue(maxsize=16)
        self._shell = subprocess.Popen(
            launch.argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=launch.cwd,
            env={**launch.env, "TERM": "dumb", tree.MARK: self._mark},
            creationflags=_FLAGS,
        )
        # Windows can wait for neither a pipe nor a process together with anything else.
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        threading.Thread(target=self._await_exit, daemon=True).start()

    def read(self, timeout: float) -> bytes:
        with suppress(queue.Empty):
            news = self._news.get(timeout=timeout)
            if isinstance(news, bytes):
                return news
            self.status = news
        return b""

    def members(self, *, thorough: bool = False) -> list[psutil.Process]:
        shell = {self._shell.pid} if self._shell.poll() is None else set()
        return tree.living(tree.related(shell, self._mark))

    def waiting(self) -> None:
        return None

    def type(self, keys: bytes) -> int:
        return len(keys)

    def resize(self, size: Size) -> None:
        """A pipe has no size."""

    def end(self) -> None:
        self._shell.kill()

    def close(self) -> None:
        self._closed = True
        self.end()

    def _read_output(self) -> None:
        assert self._shell.stdout
        with self._shell.stdout as output:
            while not self._closed and (data := os.read(output.fileno(), 65536)):
                self._tell(data)

    def _await_exit(self) -> None:
        status = self._shell.wait()
        self._reader.join(_LAST_OUTPUT_SECONDS)
        self._tell(status)

    def _tell(self, news: bytes | int) -> None:
        while not self._closed:
            with suppress(queue.Full):
                return self._news.put(news, timeout=1)
        return None
