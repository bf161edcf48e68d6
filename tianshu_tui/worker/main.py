"""The life of a worker's process: its daemon, its signals, and the trial of a version that is to follow it."""

import asyncio
import gc
from collections.abc import Awaitable

from tianshu_tui.base.cancellation import first_of
from tianshu_tui.base.signals import when_signalled
from tianshu_tui.release import installation
from tianshu_tui.worker import control
from tianshu_tui.worker.connection import Connection
from tianshu_tui.worker.daemon import Daemon
from tianshu_tui.worker.updates import Updates

_GARBAGE_OBJECTS = 5000


async def work(connection: Connection) -> bool:
    """Returns when it is asked to, on a signal, or with True to be started again in another version.

    Raises `Revoked`, or another `TianshuError`.
    """
    own, signalled = installation.running(), asyncio.Event()
    when_signalled(signalled.set)
    updates = Updates(own) if own and connection.auto_update else None
    while not signalled.is_set():
        with control.only_worker(connection.home):
            daemon = Daemon(connection, updates)
            await _serve(connection, daemon, until=signalled.wait())
        if not (updates and daemon.is_outdated):
            break
        if await updates.keep_successor(connection):
            return not signalled.is_set()
    return False


async def stand_trial(connection: Connection) -> None:
    """Starts as a worker does, takes no task, and returns once the server has answered or is known to be away."""
    with control.only_worker(connection.home):
        daemon = Daemon(connection, None, takes_tasks=False)
        await _serve(connection, daemon, until=daemon.until_contact())


async def _serve(connection: Connection, daemon: Daemon, until: Awaitable[object]) -> None:
    async def end_in_time() -> None:
        await until
        daemon.exit("now")
        await asyncio.Future()  # The daemon takes its own leave.

    gc.freeze()
    gc.set_threshold(_GARBAGE_OBJECTS)  # A short command lets garbage pile up. Here that would be 20 MB.
    async with control.serving(connection.home, daemon):
        await first_of(daemon.run(), end_in_time())
