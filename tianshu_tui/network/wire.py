"""One HTTP/1.1 connection: h11 on an asyncio stream."""

import asyncio
import selectors
import time
from collections.abc import Sequence
from typing import cast

import h11

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.dialling import Stream, secure
from tianshu_tui.network.errors import Lost, Silent, Unreachable, Unsendable

# Long enough for a command or an approval between two steps, and shorter than routers remember an idle connection.
KEEP_ALIVE_SECONDS = 90
_MOST_HEAD_BYTES = 100 << 10
_READ_BYTES = 256 << 10

Headers = Sequence[tuple[str, str]] | Sequence[tuple[bytes, bytes]]


class Wire:
    def __init__(self, stream: Stream, proxy: Address | None) -> None:
        """`proxy` is the HTTP proxy at which the stream ends, if any."""
        self.idle_seconds: float | None = None  # How long the server may send nothing.
        self._reader, self._writer = stream
        self._proxy = proxy
        self._socket = cast(asyncio.Transport, self._writer.transport)  # It stays, below any TLS.
        self._http = h11.Connection(h11.CLIENT, _MOST_HEAD_BYTES)
        self._rested_at = 0.0

    async def secure(self, address: Address, server_name: str) -> None:
        if self._proxy:
            answer = await self._ask("CONNECT", address.host_and_port, [("Host", address.host_and_port)], b"")
            if self._http.their_state is not h11.SWITCHED_PROTOCOL:
                raise Unreachable(f"the proxy answers with status {answer.status_code}")
            self._http, self._proxy = h11.Connection(h11.CLIENT, _MOST_HEAD_BYTES), None
        await secure((self._reader, self._writer), server_name)

    async def ask(self, method: str, address: Address, headers: Headers, body: bytes) -> h11.Response:
        target = f"http://{address.place}{address.target}" if self._proxy else address.target
        return await self._ask(method, target, headers, body)

    async def read(self) -> bytes:
        """As much of the answer's body as has arrived, and nothing only at its end."""
        pieces: list[bytes] = []
        while self._http.their_state is h11.SEND_BODY:
            if isinstance(event := self._next_event(), h11.Data):
                pieces.append(event.data)
            elif event is h11.NEED_DATA:
                if pieces:
                    break
                await self._receive()
        return b"".join(pieces)

    def rest(self) -> bool:
        """Whether it may carry another request."""
        if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE} or self._http.trailing_data[0]:
            return False
        self._http.start_next_cycle()
        self._rested_at = time.monotonic()
        return True

    def is_stale(self) -> bool:
        """A server that says anything between requests is hanging up."""
        if self._socket.is_closing() or time.monotonic() - self._rested_at > KEEP_ALIVE_SECONDS:
            return True
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket.get_extra_info("socket"), selectors.EVENT_READ)
            return bool(selector.select(0))

    def close(self) -> None:
        self._socket.abort()

    async def _ask(self, method: str, target: str, headers: Headers, body: bytes) -> h11.Response:
        """Listens while it sends, since a server may refuse a large body without reading it."""
        login = self._proxy.credentials("Proxy-Authorization") if self._proxy else []
        try:
            head = h11.Request(method=method, target=target, headers=cast(list[tuple[str, str]], [*headers, *login]))
            self._writer.write(b"".join(self._http.send(event) for event in (head, h11.Data(body), h11.EndOfMessage())))
        except h11.LocalProtocolError:
            raise Unsendable("a header is not one that HTTP allows") from None
        while not isinstance(event := self._next_event(), h11.Response):
            if event is h11.NEED_DATA:
                await self._receive()
        return event

    def _next_event(self) -> object:
        try:
            return self._http.next_event()
        except h11.RemoteProtocolError:
            raise Lost("the connection was lost" if self._reader.at_eof() else "the answer is not HTTP") from None

    async def _receive(self) -> None:
        """Between reads, a stream gathers in the kernel and wakes nobody."""
        self._listen(True)
        try:
            async with asyncio.timeout(self.idle_seconds):
                self._http.receive_data(await self._reader.read(_READ_BYTES))
        except TimeoutError:
            raise Silent("it does not answer") from None
        except OSError:
            raise Lost("the connection was lost") from None
        self._listen(False)

    def _listen(self, wanted: bool) -> None:
        if not self._socket.is_closing():
            (self._socket.resume_reading if wanted else self._socket.pause_reading)()
