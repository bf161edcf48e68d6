"""Waiting for a condition, never for a duration."""

import asyncio
import time

PATIENCE_SECONDS = 60


def until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.01)
    return found


async def soon(condition):
    """The same, while an engine in this event loop goes on."""
    return await asyncio.to_thread(until, condition)
