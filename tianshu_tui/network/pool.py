"""Sending requests, over connections that stay open.

httpx and httpcore would add a fifth to the wait for a model's first request, and half a millisecond to each step.
"""

import asyncio
import socket
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Callable

import h11

from tianshu_tui import __version__
from tianshu_tui.network.addresses import Address, proxy_for
from tianshu_tui.network.dialling import dial, http_only
from tianshu_tui.network.errors import NetworkError, Unreachable, Unsendable
from tianshu_tui.network.wire import Headers, Wire
from tianshu_tui.protocol.values import Value

USER_AGENT = f"tianshu/{__version__}"
CONNECT_SECONDS = 15


class Request(Value):
    method: str
    address: Address
    headers: Headers  # With Host and, for a body, Content-Length.
    body: bytes
    idle_seconds: float | None
    connect_seconds: float | None = CONNECT_SECONDS
    server_name: str = ""  # What the certificate must name, if the address has a number for its host.


class Response:
    def __init__(self, head: h11.Response, wire: Wire, release: Callable[[], None]) -> None:
        self.status = head.status_code
        self.headers = head.headers.raw_items()
        self._wire = wire
        self.close = release  # Once, whether the body was read or not.

    async def chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self._wire.read():
            yield chunk


class _Route(Value):
    origin: Address
    server_name: str


class Pool:
    """It and its responses raise `NetworkError`."""

    def __init__(self, proxy: str | None) -> None:
        """Without a `proxy`, the proxy variables hold."""
        self._given_proxy = proxy
        self._resting: dict[_Route, list[Wire]] = defaultdict(list)
        self._open: set[Wire] = set()

    async def send(self, request: Request) -> Response:
        address = request.address
        route = _Route(Address(address.scheme, address.host, address.port), request.server_name or address.host)
        wire = self._rested(route) or await _connect(route, self._given_proxy, request.connect_seconds)
        self._open.add(wire)
        wire.idle_seconds = request.idle_seconds
        try:
            head = await wire.ask(request.method, address, request.headers, request.body)
        except BaseException:
            self._drop(wire)
            raise
        return Response(head, wire, lambda: self._release(route, wire))

    def close(self) -> None:
        self._resting.clear()
        for wire in [*self._open]:
            self._drop(wire)

    def _rested(self, route: _Route) -> Wire | None:
        while self._resting[route]:
            if not (wire := self._resting[route].pop()).is_stale():
                return wire
            self._drop(wire)
        return None

    def _release(self, route: _Route, wire: Wire) -> None:
        if wire.rest():
            self._resting[route].append(wire)
        else:
            self._drop(wire)

    def _drop(self, wire: Wire) -> None:
        self._open.discard(wire)
        wire.close()


async def _connect(route: _Route, given_proxy: str | None, seconds: float | None) -> Wire:
    proxy = proxy_for(route.origin, given_proxy)
    try:
        async with asyncio.timeout(seconds):
            wire = Wire(await dial(route.origin, proxy), http_only(proxy))
            try:
                if route.origin.scheme == "https":
                    await wire.secure(route.origin, route.server_name)
            except BaseException:
                wire.close()
                raise
            return wire
    except (NetworkError, ssl.SSLError, socket.gaierror) as error:
        raise Unreachable(str(error)) from None
    except OSError as error:
        who = "the proxy" if proxy else "it"
        raise Unreachable("timed out" if isinstance(error, TimeoutError) else f"{who} takes no connection") from None
    except ValueError:  # Such as a name with an empty label.
        raise Unsendable("the address has no valid host and port") from None
