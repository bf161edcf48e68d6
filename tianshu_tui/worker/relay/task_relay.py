"""Holds an open task's terminal and previews. Unix only."""

import asyncio
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.worker.connection import worker_folder
from tianshu_tui.worker.relay.pipes import Pipe, send_json_line

assert sys.platform != "win32"

from tianshu_tui.worker.relay.previews import Previews  # noqa: E402

if TYPE_CHECKING:
    from tianshu_tui.worker.relay.terminal import TaskTerminal

# For each address that a server may be bound to, this gives the loopback address that reaches it.
_LOOPBACK_OF = {"127.0.0.1": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::1": "::1", "::": "::1"}


class TaskRelay:
    def __init__(
        self, home: Path, agent_pid: Callable[[], int], on_viewers: Callable[[], None], on_previews: Callable[[], None]
    ) -> None:
        """`on_viewers` is called when `viewers` changes, and `on_previews` when `previews.shown` does."""
        self.viewers = 0
        self.previews = Previews(home, lambda port: _sandbox_address(agent_pid(), port), on_previews)
        path = os.pathsep.join([str(_command_folder(home)), os.environ.get("PATH") or os.defpath])
        self.variables = self.previews.variables | {"PATH": path}
        self._on_viewers = on_viewers
        self._terminals: list[TaskTerminal] = []  # Ended ones are kept, because they may have left background jobs.
        self._is_closed = False

    async def serve_terminal(self, folder: Path, environment: Mapping[str, str], viewer: Pipe) -> None:
        """Starts a shell with this folder and environment, unless one is running."""
        from tianshu_tui.worker.relay.terminal import TaskTerminal  # Its emulator is large, and most tasks need none.

        if self._is_closed:
            return
        if not self._terminals or self._terminals[-1].has_ended:
            try:
                self._terminals.append(TaskTerminal(folder, environment))
            except OSError as error:
                await send_json_line(viewer, {"ended": f"The worker cannot start a shell: {error}."})
                return
        self.viewers += 1
        self._on_viewers()
        try:
            await self._terminals[-1].serve(viewer)
        finally:
            self.viewers -= 1
            self._on_viewers()

    async def aclose(self) -> None:
        self._is_closed = True
        await asyncio.gather(self.previews.aclose(), *(terminal.aclose() for terminal in self._terminals))


def _sandbox_address(agent_pid: int, port: int) -> str | None:
    """On Linux the agent listens on behalf of a server in the sandbox's own network. On macOS the server does."""
    with suppress(psutil.Error):
        agents = [psutil.Process(agent_pid)] if agent_pid else []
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
