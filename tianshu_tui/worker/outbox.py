"""Queues a lease's events on disk for the server: a header line, then one line each, ending with the result.

An event's number is its place in the file, so after a restart all are sent again and the server keeps those it lacks.
"""

import asyncio
import os
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Raw

from tianshu_tui.base.atomic_write import make_private_folder, private_opener
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.tasks import TaskEnded, TaskEvent
from tianshu_tui.protocol.workers import EventBatch

BATCH_BYTES = 512 * 1024
BATCH_EVENTS = 200
_RESULT_PREFIX = b'{"type":"task_ended"'


class Outbox:
    def __init__(self, file: Path, lease: int) -> None:
        """Loads the events of this lease that the file already holds."""
        self.has_result = False
        self.failure: OSError | None = None  # Once a write has failed, events wait in memory.
        self._file = file
        self._lease = lease
        self._header = dumps({"version": 1, "lease": lease}) + b"\n"
        self._saved = self._sent = 0
        self._unsent_offset = len(self._header)
        self._unsaved: deque[bytes] = deque()
        self._event_added = asyncio.Event()
        try:
            self._load()
        except OSError as error:
            self.failure = error

    @property
    def queued(self) -> int:
        return max(0, self._saved - self._sent) + len(self._unsaved)

    def put(self, event: TaskEvent) -> None:
        line, self.has_result = dumps(event) + b"\n", isinstance(event, TaskEnded)
        if not self.failure:
            try:
                with self._file.open("ab") as file:
                    file.write(line)
                self._saved += 1
            except OSError as error:
                self.failure = error
        if self.failure:
            self._unsaved.append(line)
        elif self.has_result:
            self.sync()
        self._event_added.set()

    def sync(self) -> None:
        """If a crash lost events that the server has, the result would reuse one's number, and be ignored."""
        with suppress(OSError), self._file.open("ab") as file:
            os.fsync(file.fileno())

    async def deliver(self, send: Callable[[EventBatch], Awaitable[None]]) -> None:
        """Returns when the server has the result."""
        while self.queued or not self.has_result:
            if not self.queued:
                self._event_added.clear()
                await self._event_added.wait()
            is_saved = self._sent < self._saved
            lines = self._next_saved() if is_saved else [self._unsaved[0]]
            await send(EventBatch(self._lease, self._sent + 1, tuple(Raw(line.rstrip()) for line in lines)))
            self._sent += len(lines)
            if is_saved:
                self._unsent_offset += sum(map(len, lines))
            else:
                self._unsaved.popleft()

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)

    def _next_saved(self) -> list[bytes]:
        with self._file.open("rb") as file:
            file.seek(self._unsent_offset)
            return file.readlines(BATCH_BYTES)[: min(BATCH_EVENTS, self._saved - self._sent)]

    def _load(self) -> None:
        make_private_folder(self._file.parent)
        with open(self._file, "a+b", opener=private_opener) as file:
            file.seek(0)
            if file.readline() != self._header:
                file.truncate(0)
                file.write(self._header)
                return
            valid_bytes = file.tell()
            for line in file:
                if line.endswith(b"\n"):  # A kill or a full disk may have cut the last one short.
                    valid_bytes += len(line)
                    self._saved, self.has_result = self._saved + 1, line.startswith(_RESULT_PREFIX)
            file.truncate(valid_bytes)
