"""Tracks the ports that a task has registered as previews, and whether anything listens on them.

A sandboxed command can register any port, but is shown only what the sandbox itself listens on.
"""

import asyncio
import hmac
import secrets
import shutil
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from tianshu_tui.base.cancellation import cancel_and_wait, run_until_first_ends
from tianshu_tui.base.values import Value
from tianshu_tui.network.dialling import Stream
from tianshu_tui.protocol.previews import (
    KEY_VARIABLE,
    MAX_PREVIEWS,
    SOCKET_VARIABLE,
    PreviewAnswer,
    PreviewRegistration,
    PreviewRequest,
)
from tianshu_tui.protocol.tasks import Preview
from tianshu_tui.worker import leftovers
from tianshu_tui.worker.relay.pipes import Pipe, SocketPipe, send_json_line, splice
from tianshu_tui.workspace.sandbox.relay import LOOPBACKS, Relays

assert sys.platform != "win32"

POLL_SECONDS = 1
CONNECT_SECONDS = 5


class _PreviewEntry(Value):
    registration: PreviewRegistration
    is_sandboxed: bool
    removed: asyncio.Event


class Previews:
    def __init__(self, home: Path, sandbox_address: Callable[[int], str | None], on_change: Callable[[], None]) -> None:
        """`sandbox_address` gives the loopback address at which the task's sandbox listens on a port. It blocks."""
        self.shown: tuple[Preview, ...] = ()
        self._sandbox_address = sandbox_address
        self._on_change = on_change
        self._entries: dict[int, _PreviewEntry] = {}
        self._key = secrets.token_hex(16)
        self._clients = Relays()
        self._refresh_lock = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None
        self._folder = leftovers.new_socket_folder(home)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path := str(self._folder / "previews"))
        listener.listen()
        self._serving = asyncio.create_task(self._clients.serve(listener, self._handle_request))
        self.variables = {SOCKET_VARIABLE: path, KEY_VARIABLE: self._key}  # `tianshu preview` reads these.

    @property
    def persistent(self) -> tuple[PreviewRegistration, ...]:
        """The registrations to restore after a restart. A sandbox's servers end with the worker, but others may not."""
        return tuple(entry.registration for entry in self._entries.values() if not entry.is_sandboxed)

    def restore(self, registrations: tuple[PreviewRegistration, ...]) -> None:
        self._entries = {kept.port: _PreviewEntry(kept, False, asyncio.Event()) for kept in registrations}
        self._watching = asyncio.create_task(self._watch())

    async def serve(self, port: int, visitor: Pipe) -> None:
        if (entry := self._entries.get(port)) and (server := await self._connect(entry)):
            with closing(server):
                await run_until_first_ends(splice(visitor, server), entry.removed.wait())

    async def aclose(self) -> None:
        (await self._serving).close()
        await self._clients.aclose()
        await cancel_and_wait(self._watching)
        self._remove(*self._entries)
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _handle_request(self, client: Stream) -> None:
        try:
            self._apply(msgspec.json.decode(await client[0].readline(), type=PreviewRequest))
        except (ValueError, RecursionError) as error:
            return await send_json_line(SocketPipe(*client), PreviewAnswer(problem=f"{error}."))
        await self._refresh()
        if not self._watching or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        return await send_json_line(SocketPipe(*client), PreviewAnswer(self.shown))

    def _apply(self, request: PreviewRequest) -> None:
        if request.remove_all:
            self._remove(*self._entries)
        elif request.remove:
            if request.remove not in self._entries:
                raise ValueError(f"Port {request.remove} has no preview. See `tianshu preview list`")
            self._remove(request.remove)
        elif request.add:
            is_sandboxed = not hmac.compare_digest(request.key.encode(), self._key.encode())
            if before := self._entries.get(request.add.port):
                entry = _PreviewEntry(request.add, is_sandboxed and before.is_sandboxed, before.removed)
            elif len(self._entries) < MAX_PREVIEWS:
                entry = _PreviewEntry(request.add, is_sandboxed, asyncio.Event())
            else:
                raise ValueError(f"A task can have {MAX_PREVIEWS} previews. Remove one with `tianshu preview remove`")
            self._entries[request.add.port] = entry

    def _remove(self, *ports: int) -> None:
        for port in ports:
            self._entries.pop(port).removed.set()

    async def _watch(self) -> None:
        while self._entries:
            await asyncio.sleep(POLL_SECONDS)
            await self._refresh()

    async def _refresh(self) -> None:
        async with self._refresh_lock:
            shown = tuple(await asyncio.gather(*map(self._probe, self._entries.values())))
            if shown != self.shown:
                self.shown = shown
                self._on_change()

    async def _probe(self, entry: _PreviewEntry) -> Preview:
        if server := await self._connect(entry):
            server.close()
        return Preview(**msgspec.structs.asdict(entry.registration), listening=server is not None)

    async def _connect(self, entry: _PreviewEntry) -> SocketPipe | None:
        port, addresses = entry.registration.port, [address for _, address in LOOPBACKS]
        if entry.is_sandboxed:
            addresses = [address] if (address := await asyncio.to_thread(self._sandbox_address, port)) else []
        for address in addresses:
            with suppress(OSError):
                async with asyncio.timeout(CONNECT_SECONDS):
                    return SocketPipe(*await asyncio.open_connection(address, port))
        return None
