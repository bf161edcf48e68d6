"""Keeps a worker up to date. It asks the server only for the release manifest, which no protocol change affects."""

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
from tianshu_tui.release.installation import Installation, current, stable_command
from tianshu_tui.remote.account import fetch
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.json_process import start_process

CHECK_SECONDS = 60
FIRST_RETRY_SECONDS = 10 * 60
IDLE_CHECK_SECONDS = 1
TRIAL_SECONDS = 120

log = logging.getLogger(__name__)


class AutoUpdater:
    def __init__(self, installed: Installation) -> None:
        self._installed = installed
        self._tried_manifest: object = None  # The last manifest that an update was run for.
        self._staged: Path | None = None  # This version is built, but becomes current only after its trial.
        self._retry_at = math.inf
        self._retry_seconds = FIRST_RETRY_SECONDS

    async def until_restart_is_due(self, is_idle: Callable[[], bool]) -> None:
        """Returns at an idle moment once another version is staged, or has been made current."""
        while not self._new_version():
            if await self._is_due():
                await _until(is_idle)
                await self._update()
            else:
                await asyncio.sleep(CHECK_SECONDS)
        await _until(is_idle)
        log.info("Restarting, to leave version %s.", self._installed.version)

    async def try_new_version(self, connection: WorkerConnection) -> bool:
        """Gives the new version a trial run, and rolls it back if that fails. Returns whether it is now current."""
        new_version, self._staged = self._new_version(), None
        if not new_version:
            return False
        command = [str(new_version.program()), "worker", "trial"]
        environment = {**os.environ, "TIANSHU_HOME": str(connection.home)}
        try:
            async with start_process("It", command, Path.home(), environment) as child, asyncio.timeout(TRIAL_SECONDS):
                child.send({**connection.settings, "token": connection.token})
                await child.receive()
        except (TianshuError, TimeoutError) as error:
            why = str(error) or f"It was not ready after {TRIAL_SECONDS} s."
            log.error("The new version does not start as a worker, so %s stays. %s", self._installed.version, why)
            if new_version.is_current:
                self._installed.make_current()
        return not self._installed.is_current

    def _new_version(self) -> Installation | None:
        if self._installed.is_current:
            return Installation.at(self._staged) if self._staged else None
        return current(self._installed.folder.parent, self._installed.command)

    async def _is_due(self) -> bool:
        """A release that fails is retried with backoff, since the cause may be the network or the disk."""
        try:
            manifest = await fetch(dict, f"{self._installed.url}/releases/latest/manifest")
        except TianshuError:
            return False
        if manifest.get("version") == self._installed.version:
            return False
        if manifest != self._tried_manifest:
            self._tried_manifest, self._retry_seconds = manifest, FIRST_RETRY_SECONDS
            return True
        return time.monotonic() >= self._retry_at

    async def _update(self) -> None:
        """Builds the update in a subprocess, which frees its memory afterwards and can be ended at any point."""
        command = [str(self._installed.command), "update", "--staged"]
        try:
            async with start_process("The update", command, Path.home(), os.environ) as child:
                output, exit_reason = os.fsdecode(await child.read_line()).strip(), await child.exit_reason()
            self._staged = Path(output) if os.path.isabs(output) else None
            log.info("%s", f"A new version is built in {output}." if self._staged else output or exit_reason)
        except TianshuError as error:
            log.warning("%s", error)
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds *= 2


async def _until(is_idle: Callable[[], bool]) -> None:
    while not is_idle():
        await asyncio.sleep(IDLE_CHECK_SECONDS)


def restart_process(arguments: list[str]) -> NoReturn:
    """Replaces this process with the current version, for a worker that has no service manager to restart it."""
    command = [*stable_command(), *arguments]
    if sys.platform == "win32":  # There, exec would hand the terminal back to the shell.
        sys.exit(subprocess.run(command).returncode)
    os.execv(command[0], command)
