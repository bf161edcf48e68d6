"""A worker's WebSockets. Importing this module takes tens of milliseconds, so do it at first use."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection
from websockets.exceptions import ConnectionClosed, WebSocketException

from tianshu_tui.network.addresses import proxy_from_environment
from tianshu_tui.network.dialling import system_trust

FAILURES = (OSError, WebSocketException, ImportError)  # The last is for a SOCKS proxy, without python-socks.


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
    proxy = proxy_from_environment(url)
    async with connect(
        url.replace("http", "ws", 1),
        additional_headers={"Authorization": f"Bearer {secret}"},
        proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}").replace("socks://", "socks5h://"),
        ssl=system_trust() if url.startswith("https:") else None,
        compression=None,
        ping_timeout=None,  # A pong waits behind whatever a slow reader has yet to take.
    ) as websocket:
        yield WebSocketPipe(websocket)
