"""Servers and proxies that the tests play by hand, byte for byte."""

import asyncio
import re
import socket
import struct
import sys
from contextlib import closing, contextmanager, suppress

import pytest

from tianshu_tui.network.client import httpx
from tianshu_tui.workspace.sandbox.relay import pipe

HELLO = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere trust is the keychain's.")


class Peer:
    """Follows its script with each connection, and keeps the heads of the requests."""

    def __init__(self, script):
        self.script, self.heads, self.connections = script, [], 0
        self.finished = asyncio.Event()

    async def attend(self, reader, writer):
        self.connections += 1
        with closing(writer), suppress(OSError, EOFError):
            await self.script(self, reader, writer)
        self.finished.set()

    async def hear(self, reader):
        self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        return head


def answers(*replies, then_waits=True):
    async def script(peer, reader, writer):
        for reply in replies:
            await peer.hear(reader)
            writer.write(reply)
        if then_waits:
            await reader.read()

    return script


async def tunnels(peer, reader, writer):
    port = re.match(r"CONNECT \S+:(\d+) ", await peer.hear(reader))[1]
    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
    await pipe((reader, writer), await asyncio.open_connection("127.0.0.1", port))


def socks(login=b""):
    """`login` is what it wants to be sent, if anything."""

    async def script(peer, reader, writer):
        await reader.read(16)
        writer.write(b"\x05\x02" if login else b"\x05\x00")
        if login:
            is_known = await reader.read(600) == login
            writer.write(b"\x01\x00" if is_known else b"\x01\x01")
        if asked := await reader.read(300):
            peer.heads.append(asked)
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
            await pipe((reader, writer), await asyncio.open_connection("127.0.0.1", int.from_bytes(asked[-2:])))

    return script


def reset(writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


async def ask(client, url, body=b"", idle_seconds=60, connect_seconds=60, headers=(), method="POST", server_name=None):
    how = {"timeout": httpx.Timeout(idle_seconds, connect=connect_seconds), "extensions": {"sni_hostname": server_name}}
    response = await client.request(method, url, content=body, headers=headers, **how)
    return response.status_code, response.content


@contextmanager
def fails_with(cause, match=None):
    with pytest.raises(httpx.TransportError, match=match) as raised:
        yield raised
    assert type(raised.value.__cause__) is cause
