"""What a server that runs on this machine leaves behind: its error output, and its processes."""

import asyncio
import os
import threading
import time
from typing import TextIO

from tianshu_tui.workspace.shell import tree

KEPT_BYTES = 4096
GRACE_SECONDS = 0.3
_PAUSE_SECONDS = 0.01


class ErrorOutput:
    """Keeps the end of it. Left alone, it would be drawn over the app."""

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

    async def last_words(self) -> str:
        """The line most likely to say why it ended. Node prints a stack and its version behind that one."""
        if self._reader:
            await asyncio.to_thread(self._reader.join, GRACE_SECONDS)
        lines = self.lines[::-1]
        telling = (line for line in lines if "error" in line.lower() and not line[0].isspace())
        return next(telling, lines[0] if lines else "")

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(1 << 16):
                self._tail = (self._tail + data)[-KEPT_BYTES:]
                time.sleep(_PAUSE_SECONDS)  # A flood must slow the server, not us.


def end_processes(mark: str) -> None:
    """Blocks. Also ends what a server has left running, such as a browser."""
    if processes := tree.living(tree.related(set(), mark)):
        tree.end(processes, force=False)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(tree.is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        tree.end([*processes, *tree.living(tree.related(set(), mark))], force=True)
