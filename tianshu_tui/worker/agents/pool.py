"""Limits how many idle agent CLIs are kept running for a follow-up, and for how long."""

import asyncio
from collections.abc import Callable

from tianshu_tui.worker.tunables import Tunables

Stop = Callable[[], None]


class WarmPool:
    """Stops a CLI that has waited too long or, once too many wait, the one that has waited longest."""

    def __init__(self, tunables: Tunables) -> None:
        self._tunables = tunables
        self._timers: dict[Stop, asyncio.TimerHandle] = {}

    def add(self, stop: Stop) -> None:
        """`stop` must end the CLI and `remove` it."""
        self._timers[stop] = asyncio.get_running_loop().call_later(self._tunables.warm_seconds, stop)
        if len(self._timers) > self._tunables.max_warm:
            next(iter(self._timers))()

    def remove(self, stop: Stop) -> None:
        if timer := self._timers.pop(stop, None):
            timer.cancel()
