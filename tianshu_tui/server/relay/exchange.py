"""Joins whoever wants a stream to the WebSocket that the worker dials back, on whichever replica that arrives."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable
from contextlib import closing, suppress

import psycopg
from fastapi import HTTPException

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.workers import Dial
from tianshu_tui.server.bells import RECONNECT_SECONDS, subscription
from tianshu_tui.server.database import Database
from tianshu_tui.server.relay import dials
from tianshu_tui.server.relay.bridge import Bridge, channel_of
from tianshu_tui.worker.relay.pipes import Pipe, SocketPipe, splice


class _Call(Value):
    bridge: Bridge  # In case the worker reaches another replica.
    answer: asyncio.Future[socket.socket]


class Exchange:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._name = secrets.token_hex(8)
        self._calls: dict[str, _Call] = {}
        self._bridges: dict[str, Bridge] = {}
        self._carrying: set[asyncio.Task[None]] = set()
        self._listening: asyncio.Task[None] | None = None
        self._is_listening = asyncio.Event()

    async def connect(self, task: str, port: int = 0, origin: str = "", *, wants_diff: bool = False) -> socket.socket:
        """A socket whose far end is a port of the task, its diff, or else its terminal."""
        dial = Dial(secrets.token_hex(16), task, port, origin, wants_diff)
        bridge = Bridge(self._database, self._name)
        call = self._calls[bridge.address] = _Call(bridge, asyncio.get_running_loop().create_future())
        try:
            async with asyncio.timeout(dials.DIFF_DIAL_SECONDS if wants_diff else dials.DIAL_SECONDS):
                await self._within_earshot()
                await self._database.run(dials.ask, dial, bridge.address)
                return await call.answer
        except TimeoutError:
            raise HTTPException(504, "The task's worker does not answer. Check `tianshu worker status`.") from None
        finally:
            self._calls.pop(bridge.address, None)

    async def answer(self, caller: str, worker: Pipe) -> None:
        """Until either end has gone."""
        if caller.startswith(self._name):
            if call := self._calls.pop(caller, None):
                await _serve(call, worker)
        elif not self._database.is_sqlite:
            await self._within_earshot()
            bridge = Bridge(self._database, self._name)
            bridge.join(caller)
            self._bridges[bridge.address] = bridge
            await self._carry(bridge, splice(worker, bridge))

    async def _carry(self, bridge: Bridge, work: Awaitable[None]) -> None:
        try:
            async with bridge.kept_up():
                await work
        finally:
            del self._bridges[bridge.address]

    async def _within_earshot(self) -> None:
        if not self._database.is_sqlite:
            self._listening = self._listening or asyncio.create_task(self._listen())
            await self._is_listening.wait()

    async def _listen(self) -> None:
        """On a connection of its own, so that a download keeps no bell waiting."""
        while True:
            with suppress(psycopg.Error):
                async with subscription(self._database.engine.url, channel_of(self._name)) as notifications:
                    self._is_listening.set()
                    async for notification in notifications:
                        with suppress(ValueError, IndexError):
                            self._hear(*notification.payload.split(" ", 2))
            self._is_listening.clear()
            for bridge in self._bridges.values():
                bridge.end()
            await asyncio.sleep(RECONNECT_SECONDS)

    def _hear(self, address: str, sender: str, sealed: str) -> None:
        if call := self._calls.pop(address, None):
            call.bridge.join(sender)
            self._bridges[address] = call.bridge
            self._carrying.add(task := asyncio.create_task(self._carry(call.bridge, _serve(call, call.bridge))))
            task.add_done_callback(self._carrying.discard)
        if bridge := self._bridges.get(address):
            bridge.hear(sealed)


async def _serve(call: _Call, worker: Pipe) -> None:
    if not call.answer.cancelled():
        theirs, ours = socket.socketpair()
        call.answer.set_result(theirs)
        with closing(await SocketPipe.over(ours)) as caller:
            await splice(caller, worker)
