"""Starts the child process that runs our own engine, and presents it as an `Engine`."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress

import msgspec

from tianshu_tui.protocol.entries import UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import BecameIdle, EngineClosed, Event
from tianshu_tui.protocol.ops import Op, Prompt, Quit
from tianshu_tui.protocol.workers import Lease
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.event_filter import StoredEvent
from tianshu_tui.worker.json_process import JsonProcess, start_process
from tianshu_tui.worker.own.messages import Begin, Renew
from tianshu_tui.worker.task import OpenTask

QUIT_SECONDS = 5


class OwnEngine:
    """Serves one lease after another. The child survives between two only if it may be running a preview's server."""

    def __init__(self, connection: WorkerConnection, task: OpenTask) -> None:
        self._connection = connection
        self._task = task
        self._child: JsonProcess | None = None
        self._process = AsyncExitStack()
        self._has_begun = False
        self._prompts_pending = 0

    async def start(self) -> None:
        """Starts the child if it is not running. It needs no worktree until `begin_lease`."""
        if not self._child:
            command = [sys.executable, "-I", "-m", "tianshu_tui.worker.own.main"]
            started = start_process("The agent", command, self._connection.home, self._task.environment)
            self._child = await self._process.enter_async_context(started)
            self._task.agent_pid = self._child.pid
            self._process.callback(setattr, self._task, "agent_pid", 0)

    def begin_lease(self, lease: Lease) -> None:
        assert self._child
        connection, continues = self._connection, self._task.record.has_session
        if self._has_begun:
            self._child.send(Renew(lease.token))
            return
        is_untouched = not (continues or lease.commit)
        folder, model = str(self._task.folder), lease.request.model
        scripts, grants_file = connection.scripts, str(self._task.state_folder / "grants.json")
        self._child.send(
            Begin(folder, connection.url, lease.token, model, continues, scripts, is_untouched, grants_file)
        )
        self._has_begun, self._prompts_pending = True, 0

    def submit(self, op: Op) -> None:
        self._prompts_pending += isinstance(op, Prompt)
        if self._child:
            self._child.send(op)

    async def events(self) -> AsyncGenerator[Event, None]:
        event: Event | None = None
        child = self._child
        assert child
        try:
            while not isinstance(event, EngineClosed):
                event = msgspec.convert(await child.receive(), StoredEvent | EngineClosed)
                self._prompts_pending -= isinstance(event, UserMessage)
                yield event
        finally:
            if self._prompts_pending or not (isinstance(event, BecameIdle) and self._task.previews):
                await self.aclose()

    async def close_if_unused(self) -> None:
        if not self._has_begun:
            await self.aclose()

    async def aclose(self) -> None:
        child = self._child if self._has_begun else None
        self._child, self._has_begun = None, False
        try:
            if child:
                child.send(Quit())
                with suppress(TimeoutError, TianshuError):
                    async with asyncio.timeout(QUIT_SECONDS):
                        while await child.read_line():
                            pass
        finally:
            await self._process.aclose()
