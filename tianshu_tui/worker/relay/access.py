"""An open task's terminal and previews."""

import asyncio
import os
import shlex
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.worker.connection import worker_folder
from tianshu_tui.worker.relay.pipes import Pipe, tell

assert sys.platform != "win32"

from tianshu_tui.worker.relay.previews import Previews  # noqa: E402

if TYPE_CHECKING:
    from tianshu_tui.worker.relay.terminal import Terminal
    from tianshu_tui.worker.task import OpenTask

# Where a server may be bound for a visitor on loopback to reach it.
_LOOPBACK_OF = {"127.0.0.1": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::1": "::1", "::": "::1"}


class Access:
    def __init__(self, task: "OpenTask", home: Path) -> None:
        self.previews = Previews(home, self._sandbox_address, self._show_previews)
        path = os.pathsep.join([str(_command_folder(home)), os.environ.get("PATH") or os.defpath])
        self.variables = self.previews.variables | {"PATH": path}
        self._task = task
        self._terminals: list[Terminal] = []  # Those that have ended may have left jobs.
        self._is_closed = False

    async def show_terminal(self, viewer: Pipe) -> None:
        from tianshu_tui.worker.relay.terminal import Terminal

        task = self._task
        if self._is_closed:
            return
        if not self._terminals or self._terminals[-1].has_ended:
            try:
                self._terminals.append(Terminal(task.folder, task.environment))
            except OSError as error:
                await tell(viewer, {"ended": f"The worker cannot start a shell: {error}."})
                return
        task.terminals += 1
        task.changed()
        try:
            await self._terminals[-1].attend(viewer)
        finally:
            task.terminals -= 1
            task.changed()

    async def aclose(self) -> None:
        self._is_closed = True
        await asyncio.gather(self.previews.aclose(), *(terminal.aclose() for terminal in self._terminals))
        self._task.previews = ()

    def _show_previews(self) -> None:
        self._task.previews = self.previews.shown
        self._task.changed()
        if self.previews.lasting != self._task.record.previews:
            with suppress(OSError):
                self._task.save(previews=self.previews.lasting)

    def _sandbox_address(self, port: int) -> str | None:
        """On Linux the agent itself listens, for a server in the sandbox's own network. On macOS the server does."""
        import psutil

        with suppress(psutil.Error):
            agents = [psutil.Process(self._task.agent_pid)] if self._task.agent_pid else []
            others = agents[0].children(recursive=True) if agents and sys.platform == "darwin" else []
            for process in (*agents, *others):
                with suppress(psutil.Error):
                    is_ours = process in agents or "TIANSHU_SANDBOX" in process.environ()
                    for end in process.net_connections("tcp") if is_ours else ():
                        if end.status == psutil.CONN_LISTEN and end.laddr.port == port and end.laddr.ip in _LOOPBACK_OF:
                            return _LOOPBACK_OF[end.laddr.ip]
        return None


@cache
def _command_folder(home: Path) -> Path:
    """It holds only a `tianshu` that runs the worker's own version, since a service's PATH may have none."""
    command = worker_folder(home) / "bin/tianshu"
    with suppress(OSError):  # A full disk must not fail the task here.
        write_private(command, f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -m tianshu_tui "$@"\n'.encode())
        command.chmod(0o700)
    return command.parent
