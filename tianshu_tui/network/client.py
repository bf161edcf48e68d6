"""Makes httpx clients. Importing this module takes tens of milliseconds, so do it at first use."""

import asyncio
import ssl
import sys
from collections.abc import AsyncIterator
from typing import Any, cast

from tianshu_tui import __version__
from tianshu_tui.network.addresses import Address, parse_address, proxy_for
from tianshu_tui.network.dialling import CONNECT_SECONDS
from tianshu_tui.network.errors import (
    INVALID_HOST,
    ConnectFailed,
    InvalidRequest,
    NetworkError,
    ProxyLoginRequired,
    UntrustedCertificate,
)
from tianshu_tui.network.failures import connect_failure, transfer_failure
from tianshu_tui.network.tls import system_trust

# httpx imports its own command line, and with it rich and pygments, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

# Other modules take httpx from here, so that the line above always comes first.
__all__ = ["USER_AGENT", "RoutingTransport", "http_client", "httpx", "timeouts", "url_of"]

USER_AGENT = f"tianshu/{__version__}"
# This is long enough for a command or an approval between two steps, and shorter than routers keep an idle connection.
KEEP_ALIVE_SECONDS = 90
_UPLOAD_CHUNK_BYTES = 256 << 10


def http_client(*, proxy: str | None = None, idle_seconds: float = 30, **options: Any) -> httpx.AsyncClient:
    """Trusts the system's certificates. Without a `proxy`, the proxy variables hold for all but loopback addresses."""
    transport = RoutingTransport(proxy)
    client = httpx.AsyncClient(transport=transport, timeout=timeouts(idle_seconds), trust_env=False, **options)
    client.headers["User-Agent"] = USER_AGENT
    return client


def timeouts(idle_seconds: float) -> httpx.Timeout:
    return httpx.Timeout(idle_seconds, connect=CONNECT_SECONDS)


def url_of(address: Address) -> httpx.URL:
    """The URL without its login."""
    scheme = "socks5" if address.scheme == "socks" else address.scheme
    try:
        return httpx.URL(scheme=scheme, host=address.host, port=address.port, raw_path=address.target.encode())
    except httpx.InvalidURL:
        raise InvalidRequest(INVALID_HOST) from None


class RoutingTransport(httpx.AsyncBaseTransport):
    """Keeps one of httpx's transports for each server and proxy, so that plain HTTP never loads certificates.

    It and its responses raise `httpx.TransportError`, with a `NetworkError` as the `__cause__` and as the message.
    """

    def __init__(self, proxy: str | None) -> None:
        self._proxy = proxy
        self._transports: dict[object, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._route(request)
        except NetworkError as error:
            kind = httpx.ConnectError if isinstance(error, ConnectFailed) else httpx.TransportError
            raise kind(str(error)) from error

    async def aclose(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].aclose()

    async def _route(self, request: httpx.Request) -> httpx.Response:
        address = parse_address(f"{request.url.scheme}://{request.url.netloc.decode()}")
        proxy = proxy_for(address, self._proxy)
        # A connection whose certificate was checked for one name must not be reused for another.
        route = (address, proxy, request.extensions.get("sni_hostname"))
        if route not in self._transports:
            self._transports.setdefault(route, await _new_transport(address, proxy))
        try:
            response = await _send(self._transports[route], request, address, proxy)
        except UntrustedCertificate:
            if outdated := self._transports.pop(route, None):  # The next attempt loads the certificates again.
                await outdated.aclose()
            raise
        if response.status_code == 407 and proxy and proxy.scheme != "socks" and address.scheme == "http":
            await response.aclose()
            raise ProxyLoginRequired(is_given=bool(proxy.login))
        response.stream = _ResponseBody(cast(httpx.AsyncByteStream, response.stream))
        return response


async def _new_transport(address: Address, proxy: Address | None) -> httpx.AsyncHTTPTransport:
    if address.scheme == "https" or (proxy and proxy.scheme == "https"):
        context = await asyncio.to_thread(system_trust)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # httpx wants one, and this one is empty and cheap.
    httpx_proxy = None
    if proxy:
        login = proxy.login and (proxy.login[0].decode(errors="replace"), proxy.login[1].decode(errors="replace"))
        httpx_proxy = httpx.Proxy(url_of(proxy), auth=login, ssl_context=context if proxy.scheme == "https" else None)
    limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
    return httpx.AsyncHTTPTransport(verify=context, proxy=httpx_proxy, limits=limits)


async def _send(
    transport: httpx.AsyncHTTPTransport, request: httpx.Request, address: Address, proxy: Address | None
) -> httpx.Response:
    """Follows httpcore's trace, to put one deadline on all the steps of connecting and to know which step failed."""
    step, new_stream, is_connected = "connect_tcp", None, False

    async def trace(event: str, info: dict[str, Any]) -> None:
        nonlocal step, new_stream, is_connected
        if event == "http11.send_request_headers.started" and info["request"].method != b"CONNECT":
            is_connected = True
            deadline.reschedule(None)
        elif event.endswith("connect_tcp.complete"):
            new_stream = info["return_value"]
        elif event.endswith(".started") and "close" not in event:
            step = event.removesuffix(".started")

    body, extensions = _RequestBody(await request.aread()), {**request.extensions, "trace": trace}
    traced = httpx.Request(request.method, request.url, headers=request.headers, stream=body, extensions=extensions)
    try:
        async with asyncio.timeout(request.extensions["timeout"]["connect"]) as deadline:
            return await transport.handle_async_request(traced)
    except Exception as error:  # httpcore lets the errors of socksio and ssl through.
        raise (transfer_failure(error) if is_connected else connect_failure(error, step, address.host, proxy)) from None
    finally:
        if new_stream and not is_connected:  # httpcore leaves it open after a cancellation or a SOCKS error.
            await new_stream.aclose()


class _RequestBody(httpx.AsyncByteStream):
    """The write timeout applies to each chunk, so a large upload that is slow but moving does not time out."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self._content), _UPLOAD_CHUNK_BYTES):
            yield self._content[start : start + _UPLOAD_CHUNK_BYTES]


class _ResponseBody(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        except (httpx.TransportError, ssl.SSLError) as error:
            cause = transfer_failure(error)
            raise httpx.TransportError(str(cause)) from cause

    async def aclose(self) -> None:
        await self._stream.aclose()
