"""Shorter ways to a terminal than the relay: this machine's loopback, and its Tailscale address.

A viewer is offered them over the relay, where it has already proved who it is. Nothing listens until then.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from ipaddress import ip_address
from typing import Literal

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.http11 import Request, Response

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.programs import call
from tianshu_tui.worker.relay.pipes import Pipe, tell
from tianshu_tui.worker.relay.websocket import WebSocketPipe

TICKET_SECONDS = 30
TAILSCALE_SECONDS = 3

Way = Literal["loopback", "Tailscale"]
Attend = Callable[[Pipe], Awaitable[None]]

log = logging.getLogger(__name__)
_QUIET = logging.Logger(__name__, logging.CRITICAL)  # Else whoever knocks writes a traceback to the worker's log.


class Offer(Value):
    way: Way
    url: str
    proof: str  # The worker says it first. On another machine, anything may be listening at that address.


class _Ticket(Value):
    origin: str
    proof: str
    attend: Attend


class Entrance:
    """A ticket is good only at the entrance that it was made for."""

    def __init__(self, way: Way) -> None:
        self._way = way
        self._server: Server | None = None
        self._opening = asyncio.Lock()
        self._tickets: dict[str, _Ticket] = {}

    async def offer(self, origin: str, attend: Attend) -> Offer | None:
        try:
            async with self._opening:
                self._server = self._server or await self._listen()
        except (OSError, ValueError, TianshuError) as error:
            log.warning("Terminals cannot go over %s, so they use the relay: %s", self._way, error)
            return None
        path, ticket = f"/{secrets.token_urlsafe(32)}", _Ticket(origin, secrets.token_hex(16), attend)
        self._tickets[path] = ticket
        asyncio.get_running_loop().call_later(TICKET_SECONDS, self._tickets.pop, path, None)
        host, port = next(iter(self._server.sockets)).getsockname()[:2]
        return Offer(self._way, f"ws://{f'[{host}]' if ':' in host else host}:{port}{path}", ticket.proof)

    def close(self) -> None:
        if self._server:
            self._server.close()

    async def _listen(self) -> Server:
        address = "127.0.0.1" if self._way == "loopback" else await asyncio.to_thread(_tailscale_address)
        return await serve(self._admit, address, 0, process_request=self._check, compression=None, logger=_QUIET)

    def _check(self, connection: ServerConnection, request: Request) -> Response | None:
        ticket = self._tickets.get(request.path)
        if ticket and request.headers.get_all("Origin") == [ticket.origin]:
            return None
        return connection.respond(HTTPStatus.FORBIDDEN, "Open the terminal from the task's page.\n")

    async def _admit(self, connection: ServerConnection) -> None:
        if connection.request and (ticket := self._tickets.pop(connection.request.path, None)):
            await tell(viewer := WebSocketPipe(connection), {"proof": ticket.proof})
            await ticket.attend(viewer)


def _tailscale_address() -> str:
    addresses = call("tailscale", "ip", seconds=TAILSCALE_SECONDS)
    return str(ip_address(addresses.partition("\n")[0].strip()))
