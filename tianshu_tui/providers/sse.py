"""Splits server-sent events. It works on bytes, because text lines also end at U+2028, which JSON strings may hold."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator

THROTTLE_AFTER_SECONDS = 0.1
PAUSE_SECONDS = 0.04  # This is shorter than a frame, so that every frame has new text.
CAUGHT_UP_SECONDS = 0.001


async def throttled(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Pauses between the reads of a long stream, because waking for each token costs more CPU than parsing it."""
    started = read_started = time.monotonic()
    async for chunk in chunks:
        arrived = time.monotonic()
        yield chunk
        if arrived - read_started > CAUGHT_UP_SECONDS and arrived - started > THROTTLE_AFTER_SECONDS:
            await asyncio.sleep(PAUSE_SECONDS)
        read_started = time.monotonic()


class EventSplitter:
    def __init__(self) -> None:
        self._unfinished_line = bytearray()
        self._data: list[bytes] = []
        self._ended_with_cr = False
        self._id = b""
        self.last_id = b""  # The id of the last complete event.

    def feed(self, chunk: bytes) -> list[bytes]:
        """Returns the data of each event that this chunk completes."""
        if self._ended_with_cr:
            chunk = chunk.removeprefix(b"\n")
        self._ended_with_cr = chunk.endswith(b"\r")
        events = []
        for line in chunk.splitlines(keepends=True):
            if not line.endswith((b"\n", b"\r")):
                self._unfinished_line += line
                break
            if self._unfinished_line:
                line = bytes(self._unfinished_line) + line
                self._unfinished_line.clear()
            line = line.rstrip(b"\r\n")
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif line.startswith(b"id:"):
                self._id = line[3:].strip()
            elif not line and self._data:
                self.last_id = self._id
                events.append(b"\n".join(self._data).strip())
                self._data.clear()
        return events
