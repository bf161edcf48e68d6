"""One HTTP/1.1 connection: h11 on an asyncio transport."""

import asyncio
import selectors
import time
from collections.abc import Sequence
from typing import cast

import h11

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.dialling import Line
from tianshu_tui.network.errors import Garbled, LoginWanted, Lost, Silent, Unsendable

# Long enough for a command or an approval between two steps, and shorter than routers remember an idle connection.
KEEP_ALIVE_SECONDS = 90
_MOST_HEAD_BYTES = 100 << 10
_PIECE_BYTES = 256 << 10  # A request goes out in pieces, and each that leaves is a sign of life.

Headers = Sequence[tuple[str, str]] | Sequence[tuple[bytes, bytes]]


class Wire(asyncio.Protocol):
    """It reads only while someone waits. In between, a stream gathers in the kernel and wakes nobody.

    A `StreamReader` would not do: it drops what it holds when the connection breaks, and pauses the transport itself.
    """

    def __init__(self, line: Line) -> None:
        self.idle_seconds: float | None = None  # How long the server may neither send nor take anything.
        self._line = line
        self._http = h11.Connection(h11.CLIENT, _MOST_HEAD_BYTES)
        self._unsent = memoryview(b"")
        self._has_room = True
        self._has_ended = False
        self._news = asyncio.Event()
        self._rested_at = 0.0
        line.transport.set_protocol(self)
        line.transport.set_write_buffer_limits(_PIECE_BYTES // 4)
        line.socket.pause_reading()

    async def ask(self, method: str, address: Address, headers: Headers, body: bytes) -> h11.Response:
        """Listens while it sends, since a server may refuse a large body without reading it."""
        proxy = self._line.forwarder
        target = f"http://{address.place}{address.target}" if proxy else address.target
        login = proxy.credentials("Proxy-Authorization") if proxy else []
        try:
            head = h11.Request(method=method, target=target, headers=cast(list[tuple[str, str]], [*headers, *login]))
            events = (head, h11.Data(body), h11.EndOfMessage())
            self._unsent = memoryview(b"".join(self._http.send(event) for event in events))
        except h11.LocalProtocolError:
            raise Unsendable("a header is not one that HTTP allows") from None
        while not isinstance(event := self._next_event(), h11.Response):
            if event is h11.NEED_DATA:
                await self._exchange()
        if proxy and event.status_code == 407:
            raise LoginWanted(is_given=bool(login))
        return event

    async def read(self) -> bytes:
        """As much of the answer's body as has arrived, and nothing only at its end."""
        pieces: list[bytes] = []
        while self._http.their_state is h11.SEND_BODY:
            if isinstance(event := self._next_event(), h11.Data):
                pieces.append(event.data)
            elif event is h11.NEED_DATA:
                if pieces:
                    break
                await self._exchange()
        return b"".join(pieces)

    def rest(self) -> bool:
        """Whether it may carry another request."""
        if self._unsent or self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return False
        self._http.start_next_cycle()
        self._unsent, self._rested_at = memoryview(b""), time.monotonic()  # An empty view still holds the request.
        return True

    def is_stale(self) -> bool:
        """A server that says anything between requests is hanging up."""
        socket, has_spoken = self._line.socket, self._has_ended or self._http.trailing_data[0]
        if has_spoken or socket.is_closing() or time.monotonic() - self._rested_at > KEEP_ALIVE_SECONDS:
            return True
        with selectors.DefaultSelector() as selector:
            selector.register(socket.get_extra_info("socket"), selectors.EVENT_READ)
            return bool(selector.select(0))

    def close(self) -> None:
        self._line.close()

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        self._line.socket.pause_reading()
        self._news.set()

    def eof_received(self) -> None:
        self._has_ended = True
        self._news.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._news.set()

    def pause_writing(self) -> None:
        self._has_room = False

    def resume_writing(self) -> None:
        self._has_room = True
        if self._unsent:
            self._news.set()

    def _next_event(self) -> object:
        try:
            return self._http.next_event()
        except h11.RemoteProtocolError:
            has_run_out = self._http.trailing_data[1]
            raise (Lost() if has_run_out else Garbled("the answer is not HTTP")) from None

    async def _exchange(self) -> None:
        """Sends what there is room for, and waits until something happens."""
        if self._has_ended:  # h11 is told only now, lest it fail before what came earlier has been handed on.
            return self._http.receive_data(b"")
        if self._line.socket.is_closing():
            raise Lost
        self._news.clear()
        self._line.socket.resume_reading()
        while self._unsent and self._has_room and not self._line.socket.is_closing():
            piece, self._unsent = self._unsent[:_PIECE_BYTES], self._unsent[_PIECE_BYTES:]
            self._line.transport.write(piece)
        try:
            async with asyncio.timeout(self.idle_seconds):
                await self._news.wait()
        except TimeoutError:
            raise Silent("it does not answer") from None
        return None
