"""The worker's entry points: a normal run, and the trial run that tests a new version before an update."""

import asyncio
from collections.abc import Awaitable

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.signals import on_exit_signal
from tianshu_tui.release import installation
from tianshu_tui.worker import control
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.daemon import Daemon
from tianshu_tui.worker.updates import AutoUpdater


async def run_worker(connection: WorkerConnection) -> bool:
    """Runs until a request or signal stops it. Returns True if it should be restarted in another version.

    Raises `WorkerRevoked`, or another `TianshuError`.
    """
    installed, signalled = installation.running(), asyncio.Event()
    on_exit_signal(signalled.set)
    updates = AutoUpdater(installed) if installed and connection.auto_update else None
    while not signalled.is_set():
        with control.worker_lock(connection.home):
            daemon = Daemon(connection, updates)
            await _serve(connection, daemon, until=signalled.wait())
        if not (updates and daemon.is_outdated):
            break
        if await updates.try_new_version(connection):
            return not signalled.is_set()
    return False


async def run_trial(connection: WorkerConnection) -> None:
    """Starts as a worker but takes no task, and returns once the server has answered or proved unreachable."""
    with control.worker_lock(connection.home):
        daemon = Daemon(connection, None, takes_tasks=False)
        await _serve(connection, daemon, until=daemon.client.contact.wait())


async def _serve(connection: WorkerConnection, daemon: Daemon, until: Awaitable[object]) -> None:
    async def exit_when_due() -> None:
        await until
        daemon.exit("now")
        await asyncio.Future()  # `daemon.run` returns once it has shut down.

    async with control.serving(connection.home, daemon.status, daemon.exit):
        await run_until_first_ends(daemon.run(), exit_when_due())
