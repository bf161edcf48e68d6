"""The one way to make an httpx client. Importing this module takes tens of milliseconds, so do it at first use."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from tianshu_tui.network.addresses import parse_address
from tianshu_tui.network.dialling import CONNECT_SECONDS
from tianshu_tui.network.errors import Garbled, NetworkError, NoConnection
from tianshu_tui.network.pool import USER_AGENT, Pool, Request, Response

# httpx imports its own command line, and with it rich and pygments, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

# Other modules take httpx from here, so that the line above always comes first.
__all__ = ["decompressed", "http_client", "httpx"]


def http_client(*, proxy: str | None = None, idle_seconds: float = 30, **options: Any) -> httpx.AsyncClient:
    """Trusts the system's certificates. Without a `proxy`, the proxy variables hold for all but loopback addresses."""
    timeout = httpx.Timeout(idle_seconds, connect=CONNECT_SECONDS)
    client = httpx.AsyncClient(transport=_Transport(proxy), timeout=timeout, trust_env=False, **options)
    client.headers["User-Agent"] = USER_AGENT
    return client


async def decompressed(response: Response) -> AsyncIterator[bytes]:
    readable = httpx.Response(response.status, headers=response.headers, content=response.chunks())
    try:
        async for chunk in readable.aiter_bytes():
            yield chunk
    except httpx.DecodingError as error:
        raise Garbled(f"the answer cannot be unpacked: {error}") from None


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, proxy: str | None) -> None:
        self._pool = Pool(proxy)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body, seconds = await request.aread(), request.extensions["timeout"]
        server_name = request.extensions.get("sni_hostname", "")
        with _as_httpx_errors():
            address, headers = parse_address(str(request.url)), request.headers.raw
            response = await self._pool.send(
                Request(request.method, address, headers, body, seconds["read"], seconds["connect"], server_name)
            )
        return httpx.Response(response.status, headers=response.headers, stream=_Body(response))

    async def aclose(self) -> None:
        self._pool.close()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async for chunk in self._response.chunks():
                yield chunk

    async def aclose(self) -> None:
        self._response.close()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except NoConnection as error:
        raise httpx.ConnectError(str(error)) from None
    except NetworkError as error:
        raise httpx.TransportError(str(error)) from None
