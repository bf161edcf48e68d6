"""Passes a browser's requests and WebSockets to a previewed app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpcore
from fastapi import HTTPException, Request, WebSocket, WebSocketDisconnect
from starlette.requests import ClientDisconnect
from starlette.types import Scope, Send
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.values import Value
from tianshu_tui.server.relay import headers
from tianshu_tui.server.relay.broker import StreamBroker
from tianshu_tui.worker.relay.pipes import SocketPipe

MAX_CONNECTIONS = 32  # For each preview on each replica. Further requests wait.
KEEP_ALIVE_SECONDS = 60
MAX_MESSAGE_BYTES = 16 * 1024 * 1024
_CONNECTION_ERRORS = (httpcore.NetworkError, httpcore.ProtocolError)


class PreviewSite(Value):
    task: str
    port: int
    origin: str  # The preview's origin.
    server: str  # The origin of the task's page.


class PreviewProxy:
    def __init__(self, broker: StreamBroker) -> None:
        self._broker = broker
        self._pools: dict[tuple[str, int], httpcore.AsyncConnectionPool] = {}

    async def request(self, site: PreviewSite, request: Request, send: Send) -> None:
        """Proxies one request. It is cancelled if the browser disconnects, even before the app responds."""
        all_read = asyncio.Event()

        async def body() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            all_read.set()

        async def wait_for_disconnect() -> None:
            await all_read.wait()
            while (await request.receive())["type"] != "http.disconnect":
                pass

        has_body = request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
        if not has_body:
            all_read.set()
        with suppress(ClientDisconnect):
            proxying = self._proxy(site, request, body() if has_body else None, send)
            await run_until_first_ends(proxying, wait_for_disconnect())

    async def websocket(self, site: PreviewSite, browser: WebSocket) -> None:
        connection = await self._broker.connect(site.task, site.port)
        try:
            app = await connect(
                f"ws://localhost:{site.port}{_request_target(browser.scope).decode('latin-1')}",
                sock=connection,
                additional_headers=headers.for_app(browser.headers.items(), site.origin, site.port),
                subprotocols=browser.scope["subprotocols"] or None,
                user_agent_header=None,
                compression=None,
                ping_interval=None,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=1,
            )
        except (WebSocketException, OSError, ValueError, EOFError):
            connection.close()
            raise HTTPException(502, f"Port {site.port} did not take the WebSocket.") from None
        async with app:
            with suppress(ConnectionClosed, WebSocketDisconnect):
                await browser.accept(app.subprotocol)
                await run_until_first_ends(_to_app(browser, app), _to_browser(app, browser))

    async def _proxy(self, site: PreviewSite, request: Request, body: AsyncIterator[bytes] | None, send: Send) -> None:
        response = await self._send_to_app(site, request, body)
        try:
            passed = headers.for_browser(headers.decoded(response.headers), site.origin, site.port, site.server)
            await send({"type": "http.response.start", "status": response.status, "headers": headers.encoded(passed)})
            with suppress(*_CONNECTION_ERRORS):  # If the app's response is cut off, the browser's is cut off too.
                async for chunk in response.aiter_stream():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body"})
        finally:
            await response.aclose()

    async def _send_to_app(
        self, site: PreviewSite, request: Request, body: AsyncIterator[bytes] | None
    ) -> httpcore.Response:
        app_headers = [("host", f"localhost:{site.port}")]
        app_headers += headers.for_app(request.headers.items(), site.origin, site.port)
        if body and "content-length" not in request.headers:
            app_headers.append(("transfer-encoding", "chunked"))
        url = httpcore.URL(scheme="http", host=site.task, port=site.port, target=_request_target(request.scope))
        # A safe request is retried once, since the app may just have closed a pooled connection.
        for _ in range(2 if request.method in ("GET", "HEAD") and not body else 1):
            with suppress(*_CONNECTION_ERRORS):
                proxied = httpcore.Request(request.method, url, headers=headers.encoded(app_headers), content=body)
                return await (await self._pool(site)).handle_async_request(proxied)
        raise HTTPException(502, f"Nothing answers on port {site.port}. Start its server in the task, and reload.")

    async def _pool(self, site: PreviewSite) -> httpcore.AsyncConnectionPool:
        if (key := (site.task, site.port)) not in self._pools:
            stale = [old for old, pool in self._pools.items() if all(kept.has_expired() for kept in pool.connections)]
            for pool in [self._pools.pop(old) for old in stale]:
                await pool.aclose()
        return self._pools.get(key) or self._pools.setdefault(key, self._new_pool())

    def _new_pool(self) -> httpcore.AsyncConnectionPool:
        network = _RelayBackend(self._broker)
        return httpcore.AsyncConnectionPool(
            max_connections=MAX_CONNECTIONS, keepalive_expiry=KEEP_ALIVE_SECONDS, network_backend=network
        )


class _RelayBackend(httpcore.AsyncNetworkBackend):
    """An httpcore backend that treats a host name as a task id, and connects through the relay."""

    def __init__(self, broker: StreamBroker) -> None:
        self._broker = broker

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        return _RelayStream(await SocketPipe.over(await self._broker.connect(host, port)))


class _RelayStream(httpcore.AsyncNetworkStream):
    def __init__(self, pipe: SocketPipe) -> None:
        self._pipe = pipe

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await self._pipe.read(max_bytes)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        await self._pipe.write(buffer)

    async def aclose(self) -> None:
        self._pipe.close()

    def get_extra_info(self, info: str) -> bool | None:
        return self._pipe.has_ended if info == "is_readable" else None


def _request_target(scope: Scope) -> bytes:
    return b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))


async def _to_app(browser: WebSocket, app: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        while (message := await browser.receive())["type"] == "websocket.receive":
            await app.send(message["bytes"] if message.get("text") is None else message["text"])
        return await app.close(_sendable_code(message["code"]), message.get("reason") or "")
    return await asyncio.Future()  # `_to_browser` still has to forward the app's last messages.


async def _to_browser(app: ClientConnection, browser: WebSocket) -> None:
    with suppress(ConnectionClosed):
        async for message in app:
            await (browser.send_text(message) if isinstance(message, str) else browser.send_bytes(message))
    await browser.close(_sendable_code(app.close_code or 0), app.close_reason)


def _sendable_code(code: int) -> int:
    """Some close codes only describe how a connection ended, and must not be sent."""
    if code == CloseCode.NO_STATUS_RCVD:
        return CloseCode.NORMAL_CLOSURE
    return code if code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000 else CloseCode.INTERNAL_ERROR
