"""Connects a request for a stream with the WebSocket that the worker opens for it, on whichever replica."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable
from contextlib import closing, suppress

import psycopg
from fastapi import HTTPException

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.workers import DialRequest
from tianshu_tui.server.database import Database
from tianshu_tui.server.notifications import RECONNECT_SECONDS, listen_to_channel
from tianshu_tui.server.relay import dials
from tianshu_tui.server.relay.bridge import ReplicaBridge, channel_of
from tianshu_tui.worker.relay.pipes import Pipe, SocketPipe, splice


class _PendingStream(Value):
    bridge: ReplicaBridge  # Used only if the worker reaches another replica.
    connected: asyncio.Future[socket.socket]


class StreamBroker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._replica_id = secrets.token_hex(8)
        self._pending: dict[str, _PendingStream] = {}
        self._bridges: dict[str, ReplicaBridge] = {}
        self._bridge_tasks: set[asyncio.Task[None]] = set()
        self._listener: asyncio.Task[None] | None = None
        self._is_listening = asyncio.Event()

    async def connect(self, task: str, port: int = 0, origin: str = "", *, wants_diff: bool = False) -> socket.socket:
        """Returns a socket connected to a port of the task, to its diff, or by default to its terminal."""
        dial = DialRequest(secrets.token_hex(16), task, port, origin, wants_diff)
        bridge = ReplicaBridge(self._database, self._replica_id)
        pending = self._pending[bridge.address] = _PendingStream(bridge, asyncio.get_running_loop().create_future())
        try:
            async with asyncio.timeout(dials.DIFF_DIAL_SECONDS if wants_diff else dials.DIAL_SECONDS):
                await self._ensure_listening()
                await self._database.run(dials.request, dial, bridge.address)
                return await pending.connected
        except TimeoutError:
            raise HTTPException(504, "The task's worker does not answer. Check `tianshu worker status`.") from None
        finally:
            self._pending.pop(bridge.address, None)

    async def attach_worker(self, caller: str, worker: Pipe) -> None:
        """Joins the worker's WebSocket to the waiting caller, until either side closes."""
        if caller.startswith(self._replica_id):
            if pending := self._pending.pop(caller, None):
                await _serve(pending, worker)
        elif not self._database.is_sqlite:
            await self._ensure_listening()
            bridge = ReplicaBridge(self._database, self._replica_id)
            bridge.join(caller)
            self._bridges[bridge.address] = bridge
            await self._run_bridge(bridge, splice(worker, bridge))

    async def _run_bridge(self, bridge: ReplicaBridge, work: Awaitable[None]) -> None:
        try:
            async with bridge.keep_alive():
                await work
        finally:
            del self._bridges[bridge.address]

    async def _ensure_listening(self) -> None:
        if not self._database.is_sqlite:
            self._listener = self._listener or asyncio.create_task(self._listen())
            await self._is_listening.wait()

    async def _listen(self) -> None:
        """Uses its own connection, so that a large download does not delay the server's other notifications."""
        while True:
            with suppress(psycopg.Error):
                async with listen_to_channel(self._database.engine.url, channel_of(self._replica_id)) as notifications:
                    self._is_listening.set()
                    async for notification in notifications:
                        with suppress(ValueError, IndexError):
                            self._on_notification(*notification.payload.split(" ", 2))
            self._is_listening.clear()
            for bridge in self._bridges.values():
                bridge.end()
            await asyncio.sleep(RECONNECT_SECONDS)

    def _on_notification(self, address: str, sender: str, encrypted: str) -> None:
        if pending := self._pending.pop(address, None):
            pending.bridge.join(sender)
            self._bridges[address] = pending.bridge
            task = asyncio.create_task(self._run_bridge(pending.bridge, _serve(pending, pending.bridge)))
            self._bridge_tasks.add(task)
            task.add_done_callback(self._bridge_tasks.discard)
        if bridge := self._bridges.get(address):
            bridge.receive(encrypted)


async def _serve(pending: _PendingStream, worker: Pipe) -> None:
    if not pending.connected.cancelled():
        theirs, ours = socket.socketpair()
        pending.connected.set_result(theirs)
        with closing(await SocketPipe.over(ours)) as caller:
            await splice(caller, worker)
