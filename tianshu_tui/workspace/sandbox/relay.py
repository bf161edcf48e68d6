"""Accepting connections, and joining two of them."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tianshu_tui.network.dialling import Stream

NewSocket = Callable[..., socket.socket]

LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_CHUNK_BYTES = 1 << 18


class Relays:
    """Keeps the open connections, so that they end with the sandbox."""

    def __init__(self) -> None:
        self._open: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> asyncio.Server:
        async def attend(client: Stream) -> None:
            with suppress(OSError, EOFError):
                await handle(client)

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._open.add(task := asyncio.create_task(attend((reader, writer))))
            task.add_done_callback(self._open.discard)
            task.add_done_callback(lambda _: writer.close())

        return await asyncio.start_server(accept, sock=listener)

    async def aclose(self) -> None:
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)


async def stop_listening(server: asyncio.Server) -> None:
    """Closed just after it has accepted a connection, an asyncio server would leave that open, and unanswered."""
    try:
        for listener in server.sockets:
            server.get_loop().remove_reader(listener.fileno())
        await asyncio.sleep(0)
    finally:
        server.close()


def bound(listener: socket.socket, address: str, port: int) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener


async def dial_loopback(new_socket: NewSocket, port: int) -> Stream:
    for family, address in LOOPBACKS:
        with suppress(OSError), new_socket(family) as connection:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
            return await asyncio.open_connection(sock=connection.dup())
    raise ConnectionRefusedError(f"nothing listens on port {port}")


async def join(client: Stream, server: Stream, most_sent: int | None = None) -> None:
    """Until the server has no more to say."""
    sending = asyncio.create_task(_copy(client[0], server[1], most_sent))
    try:
        await _copy(server[0], client[1], None)
    finally:
        sending.cancel()
        server[1].close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, left: int | None) -> None:
    try:
        while data := await reader.read(_CHUNK_BYTES if left is None else min(left, _CHUNK_BYTES)):
            left = None if left is None else left - len(data)
            writer.write(data)
            await writer.drain()
        if left is None and writer.can_write_eof():  # TLS, to a proxy of the user's, cannot.
            writer.write_eof()
    except OSError:
        writer.close()
