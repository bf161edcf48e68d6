"""A worker's WebSockets. Importing this module takes tens of milliseconds, so do it at first use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import Connection
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.uri import parse_uri

from tianshu_tui.network.addresses import parse_address, proxy_for
from tianshu_tui.network.dialling import CONNECT_SECONDS, dial

FAILURES = (OSError, WebSocketException)


class WebSocketPipe:
    def __init__(self, websocket: Connection) -> None:
        self._websocket = websocket

    async def read(self) -> bytes:
        with suppress(ConnectionClosed):
            return await self._websocket.recv(decode=False)
        return b""

    async def write(self, data: bytes) -> None:
        with suppress(ConnectionClosed):
            await self._websocket.send(data)


@asynccontextmanager
async def dialled_out(url: str, secret: str) -> AsyncIterator[WebSocketPipe]:
    """By the same route, and with the same trust, as the worker's other requests."""
    address = parse_address(url)
    server_name = address.host if address.scheme == "https" else ""
    line = await dial(address, proxy_for(address), CONNECT_SECONDS, tunnel=True, server_name=server_name)
    with closing(line):
        # A pong waits behind whatever a slow reader has yet to take.
        websocket = ClientConnection(ClientProtocol(parse_uri(url.replace("http", "ws", 1))), ping_timeout=None)
        line.transport.set_protocol(websocket)
        websocket.connection_made(line.transport)
        async with asyncio.timeout(CONNECT_SECONDS):
            await websocket.handshake({"Authorization": f"Bearer {secret}"})
        websocket.start_keepalive()
        async with websocket:
            yield WebSocketPipe(websocket)
