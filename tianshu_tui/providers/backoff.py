"""Retries with exponential backoff."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tianshu_tui.protocol.errors import TianshuError

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5


def backoff(failures: int, longest: float = 16) -> float:
    return min(longest, FIRST_WAIT_SECONDS * 2.0 ** min(failures - 1, 10)) * random.uniform(0.75, 1)


class Unreachable(TianshuError):
    """A server gave no usable answer, and a retry may help."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


async def retry_until_reachable(
    attempt: Callable[[], Awaitable[T]], notify: Callable[[str], None] = lambda _: None, longest_wait: float = 4
) -> T:
    """Retries an idempotent call forever. `notify` is called when the server goes away and when it is back."""
    failures = 0
    while True:
        try:
            result = await attempt()
        except Unreachable as failure:
            if (failures := failures + 1) == 1:
                notify(f"{failure}. Trying again until it answers.")
            await asyncio.sleep(max(failure.wait, backoff(failures, longest_wait)))
        else:
            if failures:
                notify("The server is back.")
            return result
