"""The worker's entry points: a normal run, and the trial run that tests a new version before an update."""

import asyncio
from collections.abc import Awaitable

from tianshu_tui.base.cancellation import first_of
from tianshu_tui.base.signals import when_signalled
from tianshu_tui.release import installation
from tianshu_tui.worker import control
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.daemon import Daemon
from tianshu_tui.worker.updates import AutoUpdater


async def work(connection: WorkerConnection) -> bool:
    """Runs until a request or signal stops it. Returns True if it should be restarted in another version.

    Raises `Revoked`, or another `TianshuError`.
    """
    installed, signalled = installation.running(), asyncio.Event()
    when_signalled(signalled.set)
    updates = AutoUpdater(installed) if installed and connection.auto_update else None
    while not signalled.is_set():
        with control.only_worker(connection.home):
            daemon = Daemon(connection, updates)
            await _serve(connection, daemon, until=signalled.wait())
        if not (updates and daemon.is_outdated):
            break
        if await updates.try_new_version(connection):
            return not signalled.is_set()
    return False


async def stand_trial(connection: WorkerConnection) -> None:
    """Starts as a worker but takes no task, and returns once the server has answered or proved unreachable."""
    with control.only_worker(connection.home):
        daemon = Daemon(connection, None, takes_tasks=False)
        await _serve(connection, daemon, until=daemon.until_contact())


async def _serve(connection: WorkerConnection, daemon: Daemon, until: Awaitable[object]) -> None:
    async def exit_when_due() -> None:
        await until
        daemon.exit("now")
        await asyncio.Future()  # `daemon.run` returns once it has shut down.

    async with control.serving(connection.home, daemon):
        await first_of(daemon.run(), exit_when_due())
