"""Work off the event loop, and what cancelling it means."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
Item = TypeVar("Item")
StopCheck = Callable[[], None]


async def stoppable(work: Callable[[StopCheck], T]) -> T:
    """Long work calls its argument now and then, which raises once nobody waits for the result."""
    abandoned = threading.Event()

    def stop_if_abandoned() -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError

    try:
        return await asyncio.to_thread(work, stop_if_abandoned)
    finally:
        abandoned.set()


def detached(work: Callable[[], T]) -> asyncio.Future[T]:
    """In a thread that nothing joins. One of the loop's own would hold up the exit for as long as the work hangs."""
    outcome: Future[T] = Future()

    def run() -> None:
        with suppress(InvalidStateError):  # Nobody waits for it any more.
            try:
                outcome.set_result(work())
            except asyncio.CancelledError:
                outcome.cancel()
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


def overlapping(work: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """For work that waits for the disk, which serves many syncs with one flush. Nothing runs on after an error."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, items))


async def unstoppable(work: Callable[[], T], interrupted: Callable[[T], BaseException]) -> T:
    """Runs `work` in a thread. If the caller is cancelled, waits for the result and raises `interrupted(result)`."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation if future.exception() else interrupted(future.result())
    return future.result()


async def to_the_end(work: Coroutine[object, None, T]) -> T:
    """A cancellation takes effect only afterwards."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


async def spawned(spawning: Coroutine[object, None, T], end: Callable[[T], Awaitable[None]]) -> T:
    """A cancellation while the process starts is left to `end`.

    asyncio would kill only the process itself, and then wait for as long as its children hold the pipes open.
    """
    starting = asyncio.create_task(spawning)
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:

        async def end_once_started() -> None:
            with suppress(OSError, ValueError):  # It never started.
                await end(await starting)

        await to_the_end(end_once_started())
        raise
