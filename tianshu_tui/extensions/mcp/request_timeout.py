"""The timeout of one MCP request. Progress restarts it, and it is paused while the user is asked a question."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager

from tianshu_tui.protocol.entries import Json

MAX_EXTENSIONS = 30  # However much progress it reports, a request ends after this many timeouts.


class RequestTimeout:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timeout: asyncio.Timeout | None = None
        self._hard_deadline = 0.0
        self._questions: set[asyncio.Task[Json]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as self._timeout:
                self._start()
                yield
        finally:
            self._timeout = None
            for question in self._questions:
                question.cancel()

    def extend(self) -> None:
        if self._timeout and not self._timeout.expired():
            deadline = min(asyncio.get_running_loop().time() + self._seconds, self._hard_deadline)
            self._timeout.reschedule(None if self._questions else deadline)

    async def pausing_for(self, asking: Coroutine[object, None, Json]) -> Json:
        """The question is withdrawn if the request ends first."""
        self._questions.add(question := asyncio.create_task(asking))
        self.extend()
        try:
            await asyncio.wait([question])
            return {"action": "cancel"} if question.cancelled() else question.result()
        finally:
            question.cancel()
            self._questions.remove(question)
            self._start()

    def _start(self) -> None:
        self._hard_deadline = asyncio.get_running_loop().time() + self._seconds * MAX_EXTENSIONS
        self.extend()
