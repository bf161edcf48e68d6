"""Runs blocking work in threads, and decides what a cancellation or an exit does to work that is still running."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")
StopCheck = Callable[[], None]

EXIT_GRACE_SECONDS = 2
_MAX_THREADS = min(32, (os.cpu_count() or 1) + 4)  # The same as in asyncio's own pool.


class _DaemonThreadPool(ThreadPoolExecutor):
    """Python joins a standard pool's threads at exit, even stuck ones. asyncio accepts only a subclass in its place."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._unfinished: set[Future[Any]] = set()
        self._thread_count = 0

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._jobs.put(partial(_resolve, future, partial(work, *arguments, **keywords)))
        if self._thread_count < min(len(self._unfinished), _MAX_THREADS):
            self._thread_count += 1
            threading.Thread(target=self._run_jobs, daemon=True).start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        futures.wait(self._unfinished.copy(), EXIT_GRACE_SECONDS if wait else 0)

    def _run_jobs(self) -> None:
        while True:
            self._jobs.get()()


def run_event_loop(main: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, except that threads which nobody awaits any more get only a short time to finish."""
    with asyncio.Runner() as runner:
        runner.get_loop().set_default_executor(_DaemonThreadPool())
        return runner.run(main)


def _resolve(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


async def run_stoppable(work: Callable[[StopCheck], T]) -> T:
    """Runs `work` in a thread. It should call its argument regularly, which raises once the caller is cancelled."""
    abandoned = threading.Event()

    def stop_if_abandoned() -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError

    try:
        return await asyncio.to_thread(work, stop_if_abandoned)
    finally:
        abandoned.set()


def start_daemon_thread(work: Callable[[], T]) -> Future[T]:
    """Runs `work`, which may hang, in a thread of its own, so that it blocks neither the pool nor the exit."""
    future: Future[T] = Future()
    threading.Thread(target=_resolve, args=(future, work), daemon=True).start()
    return future


def run_in_daemon_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    return asyncio.wrap_future(start_daemon_thread(work))


def map_in_threads(work: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """Runs disk-bound work in parallel, since parallel fsyncs share one disk flush. An error leaves none running."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, items))


async def run_unstoppable(work: Callable[[], T], interrupted: Callable[[T], BaseException]) -> T:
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


async def defer_cancellation(work: Coroutine[object, None, T]) -> T:
    """Awaits `work` to its end. If the caller is cancelled meanwhile, the cancellation is raised afterwards."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


async def spawn_with_cleanup(start: Coroutine[object, None, T], kill: Callable[[T], Awaitable[None]]) -> T:
    """Awaits the start of a subprocess. If the caller is cancelled meanwhile, `kill` is called to stop the process.

    asyncio would kill only the process itself, and then wait for as long as its children hold the pipes open.
    """
    starting = asyncio.create_task(start)
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:

        async def kill_once_started() -> None:
            with suppress(OSError, ValueError):  # It never started.
                await kill(await starting)

        await defer_cancellation(kill_once_started())
        raise
