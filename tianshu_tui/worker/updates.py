"""A worker that keeps itself up to date. It asks only for the manifest, which no change of protocol affects."""

import asyncio
import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release.installation import Installation, current, lasting_command
from tianshu_tui.remote.account import fetch
from tianshu_tui.worker.child import running
from tianshu_tui.worker.connection import Connection

LOOK_SECONDS = 60
FIRST_RETRY_SECONDS = 10 * 60
IDLE_LOOK_SECONDS = 1
TRIAL_SECONDS = 120

log = logging.getLogger(__name__)


class Updates:
    def __init__(self, own: Installation) -> None:
        self._own = own
        self._tried: object = None  # The last manifest that an update was run for.
        self._staged: Path | None = None  # Built, and not current until it has passed its trial.
        self._retry_at = math.inf
        self._retry_seconds = FIRST_RETRY_SECONDS

    async def until_restart_is_due(self, is_idle: Callable[[], bool]) -> None:
        """Returns at an idle moment when another version is staged, or the command leads to one."""
        while not self._successor():
            if await self._is_due():
                await _until(is_idle)
                await self._update()
            else:
                await asyncio.sleep(LOOK_SECONDS)
        await _until(is_idle)
        log.info("Restarting, to leave version %s.", self._own.version)

    async def keep_successor(self, connection: Connection) -> bool:
        """Has it start once as this worker. So a broken one never becomes current, or is replaced by this version."""
        successor, self._staged = self._successor(), None
        if not successor:
            return False
        command = [str(successor.program()), "worker", "trial"]
        environment = {**os.environ, "TIANSHU_HOME": str(connection.home)}
        try:
            async with running("It", command, Path.home(), environment) as child, asyncio.timeout(TRIAL_SECONDS):
                child.send({**connection.terms, "token": connection.token})
                await child.receive()
        except (TianshuError, TimeoutError) as error:
            why = str(error) or f"It was not ready after {TRIAL_SECONDS} s."
            log.error("The new version does not start as a worker, so %s stays. %s", self._own.version, why)
            if successor.is_current:
                self._own.make_current()
        return not self._own.is_current

    def _successor(self) -> Installation | None:
        if self._own.is_current:
            return Installation.at(self._staged) if self._staged else None
        return current(self._own.folder.parent, self._own.command)

    async def _is_due(self) -> bool:
        """A release that fails is tried again ever more rarely, since the fault may be the network's or the disk's."""
        try:
            manifest = await fetch(dict, f"{self._own.url}/releases/latest/manifest")
        except TianshuError:
            return False
        if manifest.get("version") == self._own.version:
            return False
        if manifest != self._tried:
            self._tried, self._retry_seconds = manifest, FIRST_RETRY_SECONDS
            return True
        return time.monotonic() >= self._retry_at

    async def _update(self) -> None:
        """In a process of its own, which takes its memory with it and can be ended at any point."""
        command = [str(self._own.command), "update", "--staged"]
        try:
            async with running("The update", command, Path.home(), os.environ) as child:
                said, ending = os.fsdecode(await child.line()).strip(), await child.cause_of_end()
            self._staged = Path(said) if os.path.isabs(said) else None
            log.info("%s", f"A new version is built in {said}." if self._staged else said or ending)
        except TianshuError as error:
            log.warning("%s", error)
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds *= 2


async def _until(is_idle: Callable[[], bool]) -> None:
    while not is_idle():
        await asyncio.sleep(IDLE_LOOK_SECONDS)


def start_again(arguments: list[str]) -> NoReturn:
    """Becomes the current version, for a worker that has no service manager to restart it."""
    command = [*lasting_command(), *arguments]
    if sys.platform == "win32":  # Its exec would hand the terminal back to the shell.
        sys.exit(subprocess.run(command).returncode)
    os.execv(command[0], command)
