"""Sending requests, over connections that stay open.

httpx and httpcore would add a fifth to the wait for a model's first request, and half a millisecond to each step.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable

import h11

from tianshu_tui import __version__
from tianshu_tui.base.values import Value
from tianshu_tui.network.addresses import Address, proxy_for
from tianshu_tui.network.dialling import CONNECT_SECONDS, dial
from tianshu_tui.network.errors import NoConnection
from tianshu_tui.network.wire import Headers, Wire

USER_AGENT = f"tianshu/{__version__}"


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
        self._release: Callable[[], None] | None = release

    async def chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self._wire.read():
            yield chunk

    def close(self) -> None:
        """Whether the body was read or not. After the first time, the connection may be another request's."""
        if release := self._release:
            self._release = None
            release()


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
        self._closings = 0

    async def send(self, request: Request) -> Response:
        address = request.address
        route = _Route(Address(address.scheme, address.host, address.port), request.server_name or address.host)
        wire = self._rested(route) or await self._connect(route, request.connect_seconds)
        wire.idle_seconds = request.idle_seconds
        try:
            head = await wire.ask(request.method, address, request.headers, request.body)
        except BaseException:
            self._drop(wire)
            raise
        return Response(head, wire, lambda: self._release(route, wire))

    def close(self) -> None:
        """Requests under way fail."""
        self._closings += 1
        self._resting.clear()
        for wire in [*self._open]:
            self._drop(wire)

    async def _connect(self, route: _Route, seconds: float | None) -> Wire:
        closings, is_secure = self._closings, route.origin.scheme == "https"
        proxy, server_name = proxy_for(route.origin, self._given_proxy), route.server_name if is_secure else ""
        line = await dial(route.origin, proxy, seconds, tunnel=is_secure, server_name=server_name)
        if self._closings != closings:
            line.close()
            raise NoConnection("the request was given up")
        self._open.add(wire := Wire(line))
        return wire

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
