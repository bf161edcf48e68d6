"""Cancels asyncio tasks without interrupting their clean-up."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import TypeVar

_RETRY_SECONDS = 0.02

T = TypeVar("T")


async def with_timeout(work: Awaitable[T], seconds: float | None) -> T:
    """Stands in for `asyncio.wait_for`, which in Python 3.11 drops a cancellation that comes just as `work` ends."""
    task, limit = asyncio.current_task(), asyncio.timeout(seconds)
    assert task
    cancellations = task.cancelling()
    try:
        async with limit:
            return await work
    except asyncio.CancelledError:
        # In a task that was already cancelled, Python before 3.11.3 (Debian 12) raises this instead of TimeoutError.
        if limit.expired() and task.cancelling() <= cancellations:
            raise TimeoutError from None
        raise


def cancel_once(task: asyncio.Task[object]) -> None:
    """Cancels a task unless it is already being cancelled, since a second cancellation would interrupt its clean-up."""
    if not task.cancelling():
        task.cancel()
    elif not task.done():  # The cancellation may come from a timeout inside the task, which then keeps running.
        task.get_loop().call_later(_RETRY_SECONDS, cancel_once, task)


async def cancel_and_wait(*tasks: asyncio.Task[object] | None) -> None:
    if running := [task for task in tasks if task]:
        for task in running:
            cancel_once(task)
        await asyncio.wait(running)


async def run_until_first_ends(*coroutines: Coroutine[object, None, object]) -> None:
    """Runs the coroutines until one ends or the caller is cancelled. Then cancels the others and waits for them.

    As in a `TaskGroup`, a failure is raised even in place of a cancellation. So a caller that catches it, and has more
    to do, calls `raise_if_cancelled`. Unlike in a `TaskGroup`, no child is cancelled twice.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    cancellation = None
    while running := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError as error:
            cancellation = error
        for task in running:
            cancel_once(task)
    failures = [task.exception() for task in tasks if not task.cancelled()]
    if outcome := next(filter(None, failures), cancellation):
        raise outcome


def raise_if_cancelled() -> None:
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
