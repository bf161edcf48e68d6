"""Lets a browser reach a terminal without the server's relay: over loopback, or this machine's Tailscale address.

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
from tianshu_tui.worker.programs import run_program
from tianshu_tui.worker.relay.pipes import Pipe, send_json_line
from tianshu_tui.worker.relay.websocket import WebSocketPipe

TICKET_SECONDS = 30
TAILSCALE_SECONDS = 3

Route = Literal["loopback", "Tailscale"]
ViewerHandler = Callable[[Pipe], Awaitable[None]]

log = logging.getLogger(__name__)
_NO_LOG = logging.Logger(__name__, logging.CRITICAL)  # Or any stray connection would log a traceback.


class DirectOffer(Value):
    way: Route
    url: str
    proof: str  # The worker sends this first, because on the viewer's machine anything may listen at that address.


class _Ticket(Value):
    origin: str
    proof: str
    handler: ViewerHandler


class DirectListener:
    """Serves viewers that hold a one-time ticket. A ticket is valid only at the listener that issued it."""

    def __init__(self, way: Route) -> None:
        self._way = way
        self._server: Server | None = None
        self._start_lock = asyncio.Lock()
        self._tickets: dict[str, _Ticket] = {}

    async def offer(self, origin: str, handler: ViewerHandler) -> DirectOffer | None:
        try:
            async with self._start_lock:
                self._server = self._server or await self._listen()
        except (OSError, ValueError, TianshuError) as error:
            log.warning("Terminals cannot go over %s, so they use the relay: %s", self._way, error)
            return None
        path, ticket = f"/{secrets.token_urlsafe(32)}", _Ticket(origin, secrets.token_hex(16), handler)
        self._tickets[path] = ticket
        asyncio.get_running_loop().call_later(TICKET_SECONDS, self._tickets.pop, path, None)
        host, port = next(iter(self._server.sockets)).getsockname()[:2]
        return DirectOffer(self._way, f"ws://{f'[{host}]' if ':' in host else host}:{port}{path}", ticket.proof)

    def close(self) -> None:
        if self._server:
            self._server.close()

    async def _listen(self) -> Server:
        address = "127.0.0.1" if self._way == "loopback" else await asyncio.to_thread(_tailscale_address)
        return await serve(self._accept, address, 0, process_request=self._authorize, compression=None, logger=_NO_LOG)

    def _authorize(self, connection: ServerConnection, request: Request) -> Response | None:
        ticket = self._tickets.get(request.path)
        if ticket and request.headers.get_all("Origin") == [ticket.origin]:
            return None
        return connection.respond(HTTPStatus.FORBIDDEN, "Open the terminal from the task's page.\n")

    async def _accept(self, connection: ServerConnection) -> None:
        if connection.request and (ticket := self._tickets.pop(connection.request.path, None)):
            await send_json_line(viewer := WebSocketPipe(connection), {"proof": ticket.proof})
            await ticket.handler(viewer)


def _tailscale_address() -> str:
    addresses = run_program("tailscale", "ip", seconds=TAILSCALE_SECONDS)
    return str(ip_address(addresses.partition("\n")[0].strip()))
