"""Ending tasks so that their clean-up runs."""

import asyncio
import contextlib
from collections.abc import Coroutine


def cancel_once(task: asyncio.Task[object]) -> None:
    """A second cancellation would cut the clean-up of the first."""
    if not task.cancelling():
        task.cancel()


async def stop(*tasks: asyncio.Task[object] | None) -> None:
    if running := [task for task in tasks if task]:
        for task in running:
            cancel_once(task)
        await asyncio.wait(running)


async def first_of(*coroutines: Coroutine[object, None, object]) -> None:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(*tasks)
    for task in tasks:
        with contextlib.suppress(asyncio.CancelledError):
            task.result()
