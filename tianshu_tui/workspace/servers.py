"""Captures the stderr of a local server, such as an MCP or language server, and stops its processes."""

import asyncio
import os
import threading
import time
from typing import TextIO

from tianshu_tui.workspace.shell import tree

TAIL_BYTES = 4096
GRACE_SECONDS = 0.3
_PAUSE_SECONDS = 0.01


class StderrTail:
    """Keeps the last bytes of a process's stderr, which would otherwise be drawn over the app."""

    def __init__(self) -> None:
        self._tail = b""
        self._reader: threading.Thread | None = None

    @property
    def lines(self) -> list[str]:
        return [line.rstrip() for line in self._tail.decode(errors="replace").splitlines() if line.strip()]

    def pipe(self) -> TextIO:
        reading, writing = os.pipe()
        self._tail = b""
        self._reader = threading.Thread(target=self._drain, args=(reading,), daemon=True)
        self._reader.start()
        return open(writing, "w")

    async def likely_cause(self) -> str:
        """Returns the line most likely to say why the process ended. Node prints a stack and its version after it."""
        if self._reader:
            await asyncio.to_thread(self._reader.join, GRACE_SECONDS)
        lines = self.lines[::-1]
        errors = (line for line in lines if "error" in line.lower() and not line[0].isspace())
        return next(errors, lines[0] if lines else "")

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(1 << 16):
                self._tail = (self._tail + data)[-TAIL_BYTES:]
                time.sleep(_PAUSE_SECONDS)  # Reading slowly makes a flood of output slow the server down, not Tianshu.


def end_processes(mark: str) -> None:
    """Stops the processes with this mark, including those that a server left running, such as a browser. It blocks."""
    if processes := tree.live_processes(tree.related_pids(set(), mark)):
        tree.terminate(processes, force=False)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(tree.is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        tree.terminate([*processes, *tree.live_processes(tree.related_pids(set(), mark))], force=True)
