"""An event loop whose clock skips the pauses of a session, with its timers firing in order."""

import asyncio
import selectors
from collections.abc import Coroutine
from typing import Any, TypeVar
from unittest import mock

START = 1_799_028_000  # A Monday at 02:00 UTC, when no vendor gives a discount.
T = TypeVar("T")


class SimulatedClock(selectors.DefaultSelector):
    """Work takes no time on it. A wait takes its time, but within a pause it is over at once."""

    elapsed = 0.0
    _in_pause = False

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events = super().select(0 if self._in_pause else timeout)
        if timeout and not events:
            self.elapsed += timeout + 1e-6  # After a pause of months, rounding would leave the timer just short of due.
        return events

    async def pause(self, seconds: float) -> None:
        self._in_pause = True
        try:
            await asyncio.sleep(seconds)
        finally:
            self._in_pause = False

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        with (
            asyncio.Runner(loop_factory=lambda: _SimulatedLoop(self)) as runner,
            mock.patch("time.time", lambda: START + self.elapsed),
        ):
            return runner.run(work)


class _SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self, clock: SimulatedClock) -> None:
        super().__init__(clock)
        self._clock = clock

    def time(self) -> float:
        return self._clock.elapsed
