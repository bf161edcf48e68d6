"""Accepts TCP connections, and copies data between two of them."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tianshu_tui.network.dialling import Stream

NewSocket = Callable[..., socket.socket]

LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_CHUNK_BYTES = 1 << 18


class Relays:
    """Tracks the open connections, so that they are closed with the sandbox."""

    def __init__(self) -> None:
        self._open: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket, handle: Callable[[Stream], Awaitable[None]]) -> asyncio.Server:
        async def run_handler(client: Stream) -> None:
            with suppress(OSError, EOFError):
                await handle(client)

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._open.add(task := asyncio.create_task(run_handler((reader, writer))))
            task.add_done_callback(self._open.discard)
            task.add_done_callback(lambda _: writer.close())

        return await asyncio.start_server(accept, sock=listener)

    async def aclose(self) -> None:
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)


async def stop_listening(server: asyncio.Server) -> None:
    """Stops accepting first: an asyncio server that closes just after an accept leaves that connection hanging."""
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


async def pipe(client: Stream, server: Stream, max_sent: int | None = None) -> None:
    """Copies both ways until the server closes. It sends the server at most `max_sent` bytes."""
    sending = asyncio.create_task(_copy(client[0], server[1], max_sent))
    try:
        await _copy(server[0], client[1], None)
    finally:
        sending.cancel()
        server[1].close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, remaining: int | None) -> None:
    try:
        while data := await reader.read(_CHUNK_BYTES if remaining is None else min(remaining, _CHUNK_BYTES)):
            remaining = None if remaining is None else remaining - len(data)
            writer.write(data)
            await writer.drain()
        if remaining is None and writer.can_write_eof():  # A TLS connection to the user's proxy cannot half-close.
            writer.write_eof()
    except OSError:
        writer.close()
