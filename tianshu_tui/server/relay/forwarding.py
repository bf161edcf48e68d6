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

from tianshu_tui.base.cancellation import first_of
from tianshu_tui.base.values import Value
from tianshu_tui.server.relay import headers
from tianshu_tui.server.relay.exchange import Exchange
from tianshu_tui.worker.relay.pipes import SocketPipe

MAX_CONNECTIONS = 32  # To one preview, from one replica. More requests wait.
KEEP_ALIVE_SECONDS = 60
MAX_MESSAGE_BYTES = 16 * 1024 * 1024
_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError)


class Visit(Value):
    task: str
    port: int
    origin: str  # The preview's.
    server: str  # The origin of the task's page.


class Forwarder:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._pools: dict[tuple[str, int], httpcore.AsyncConnectionPool] = {}

    async def request(self, visit: Visit, request: Request, send: Send) -> None:
        """A browser that leaves ends the request, even one that the app has yet to answer."""
        all_read = asyncio.Event()

        async def body() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            all_read.set()

        async def departure() -> None:
            await all_read.wait()
            while (await request.receive())["type"] != "http.disconnect":
                pass

        has_body = request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
        if not has_body:
            all_read.set()
        with suppress(ClientDisconnect):
            await first_of(self._pass_on(visit, request, body() if has_body else None, send), departure())

    async def websocket(self, visit: Visit, browser: WebSocket) -> None:
        connection = await self._exchange.connect(visit.task, visit.port)
        try:
            app = await connect(
                f"ws://localhost:{visit.port}{_target(browser.scope).decode('latin-1')}",
                sock=connection,
                additional_headers=headers.for_app(browser.headers.items(), visit.origin, visit.port),
                subprotocols=browser.scope["subprotocols"] or None,
                user_agent_header=None,
                compression=None,
                ping_interval=None,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=1,
            )
        except (WebSocketException, OSError, ValueError, EOFError):
            connection.close()
            raise HTTPException(502, f"Port {visit.port} did not take the WebSocket.") from None
        async with app:
            with suppress(ConnectionClosed, WebSocketDisconnect):
                await browser.accept(app.subprotocol)
                await first_of(_to_app(browser, app), _to_browser(app, browser))

    async def _pass_on(self, visit: Visit, request: Request, body: AsyncIterator[bytes] | None, send: Send) -> None:
        answer = await self._ask(visit, request, body)
        try:
            passed = headers.for_browser(headers.decoded(answer.headers), visit.origin, visit.port, visit.server)
            await send({"type": "http.response.start", "status": answer.status, "headers": headers.encoded(passed)})
            with suppress(*_BROKEN):  # Left unfinished, the answer is cut off for the browser as it was for us.
                async for chunk in answer.aiter_stream():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body"})
        finally:
            await answer.aclose()

    async def _ask(self, visit: Visit, request: Request, body: AsyncIterator[bytes] | None) -> httpcore.Response:
        asked = [("host", f"localhost:{visit.port}")]
        asked += headers.for_app(request.headers.items(), visit.origin, visit.port)
        if body and "content-length" not in request.headers:
            asked.append(("transfer-encoding", "chunked"))
        url = httpcore.URL(scheme="http", host=visit.task, port=visit.port, target=_target(request.scope))
        # The app may have closed a kept connection a moment ago.
        for _ in range(2 if request.method in ("GET", "HEAD") and not body else 1):
            with suppress(*_BROKEN):
                wish = httpcore.Request(request.method, url, headers=headers.encoded(asked), content=body)
                return await (await self._pool(visit)).handle_async_request(wish)
        raise HTTPException(502, f"Nothing answers on port {visit.port}. Start its server in the task, and reload.")

    async def _pool(self, visit: Visit) -> httpcore.AsyncConnectionPool:
        if (key := (visit.task, visit.port)) not in self._pools:
            stale = [old for old, pool in self._pools.items() if all(kept.has_expired() for kept in pool.connections)]
            for pool in [self._pools.pop(old) for old in stale]:
                await pool.aclose()
        return self._pools.get(key) or self._pools.setdefault(key, self._new_pool())

    def _new_pool(self) -> httpcore.AsyncConnectionPool:
        network = _Network(self._exchange)
        return httpcore.AsyncConnectionPool(
            max_connections=MAX_CONNECTIONS, keepalive_expiry=KEEP_ALIVE_SECONDS, network_backend=network
        )


class _Network(httpcore.AsyncNetworkBackend):
    """A network whose hosts are tasks."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        return _Stream(await SocketPipe.over(await self._exchange.connect(host, port)))


class _Stream(httpcore.AsyncNetworkStream):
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


def _target(scope: Scope) -> bytes:
    return b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))


async def _to_app(browser: WebSocket, app: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        while (message := await browser.receive())["type"] == "websocket.receive":
            await app.send(message["bytes"] if message.get("text") is None else message["text"])
        return await app.close(_sayable(message["code"]), message.get("reason") or "")
    return await asyncio.Future()  # The other direction has yet to pass on the app's last words.


async def _to_browser(app: ClientConnection, browser: WebSocket) -> None:
    with suppress(ConnectionClosed):
        async for message in app:
            await (browser.send_text(message) if isinstance(message, str) else browser.send_bytes(message))
    await browser.close(_sayable(app.close_code or 0), app.close_reason)


def _sayable(code: int) -> int:
    """Some codes only describe how a connection ended, and may not be sent."""
    if code == CloseCode.NO_STATUS_RCVD:
        return CloseCode.NORMAL_CLOSURE
    return code if code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000 else CloseCode.INTERNAL_ERROR
