"""A stream of bytes in both directions, whatever carries it."""

import asyncio
import socket
from contextlib import suppress
from typing import Protocol

import msgspec

from tianshu_tui.base.cancellation import run_until_first_ends

CHUNK_BYTES = 1 << 16


class Pipe(Protocol):
    async def read(self) -> bytes:
        """Returns b"" once the stream has ended, for any reason."""

    async def write(self, data: bytes) -> None:
        """Waits while the peer is behind. Once it has gone, data is dropped, but its last bytes stay readable."""


class SocketPipe:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, connection: socket.socket) -> "SocketPipe":
        return cls(*await asyncio.open_connection(sock=connection))

    @property
    def has_ended(self) -> bool:
        return self._reader.at_eof() or self._writer.is_closing()

    async def read(self, most: int = CHUNK_BYTES) -> bytes:
        with suppress(OSError):
            return await self._reader.read(most)
        return b""

    async def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)
            with suppress(OSError):
                await self._writer.drain()

    def close(self) -> None:
        self._writer.close()


async def send_json_line(pipe: Pipe, message: object) -> None:
    await pipe.write(msgspec.json.encode(message) + b"\n")


async def splice(one: Pipe, other: Pipe) -> None:
    """Copies in both directions until either pipe ends."""
    await run_until_first_ends(_copy(one, other), _copy(other, one))


async def _copy(source: Pipe, target: Pipe) -> None:
    while data := await source.read():
        await target.write(data)
