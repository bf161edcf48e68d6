"""Mirrors listening ports between the sandbox's loopback and the host's, on Linux.

A job's server then opens in the user's browser, and the user is asked before a command connects to a local database.
"""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from tianshu_tui.network.dialling import Stream
from tianshu_tui.workspace.sandbox.proxy import Admit
from tianshu_tui.workspace.sandbox.relay import LOOPBACKS, NewSocket, Relays, bound, dial_loopback, pipe, stop_listening

# See sock_diag(7). Reading /proc/net/tcp instead takes 10 ms.
_NETLINK = (16, socket.SOCK_DGRAM, 4)  # AF_NETLINK, NETLINK_SOCK_DIAG
_QUERY = struct.Struct("=IHH8xBB2xI48x")
_BY_FAMILY, _DUMP, _LISTENING = 20, 0x301, 1 << 10
_LOCAL = {socket.inet_pton(family, address).ljust(16, b"\0") for family, address in LOOPBACKS} | {bytes(16)}
_LOCAL.add(socket.inet_pton(socket.AF_INET6, "::ffff:127.0.0.1"))  # This is how Java listens on 127.0.0.1.
_MAX_MIRRORS = 100  # Each mirror uses file descriptors, and a process often has only 1,024.


class _Loopback:
    def __init__(self, new_socket: NewSocket, relays: Relays) -> None:
        self.new_socket = new_socket
        self._relays = relays
        self._netlink = new_socket(*_NETLINK)
        self._mirrors: dict[int, list[asyncio.Server]] = {}

    def own_ports(self) -> set[int]:
        listening = {port for family, _ in LOOPBACKS for port in self._listening(family)}
        return listening - {port for port, servers in self._mirrors.items() if servers}

    async def mirror(self, ports: set[int], handle: Callable[[int, Stream], Awaitable[None]]) -> None:
        for port in self._mirrors.keys() - ports:
            for server in self._mirrors[port]:
                await stop_listening(server)
            self._mirrors.pop(port, None)
        for port in sorted(ports)[:_MAX_MIRRORS]:
            if not self._mirrors.get(port):
                servers = self._mirrors[port] = []
                with suppress(OSError):  # The port is taken, or there is no IPv6.
                    for family, address in LOOPBACKS:
                        listener = bound(self.new_socket(family), address, port)
                        servers.append(await self._relays.serve(listener, partial(handle, port)))

    def close(self) -> None:
        self._netlink.close()
        for server in (server for servers in self._mirrors.values() for server in servers):
            server.close()

    def _listening(self, family: int) -> list[int]:
        self._netlink.send(_QUERY.pack(_QUERY.size, _BY_FAMILY, _DUMP, family, socket.IPPROTO_TCP, _LISTENING))
        ports: list[int] = []
        while True:
            replies, offset = self._netlink.recv(1 << 16), 0
            while offset < len(replies):
                length, kind = struct.unpack_from("=IH", replies, offset)
                if kind != _BY_FAMILY:
                    return ports
                port, address = struct.unpack_from("!H2x16s", replies, offset + 20)
                ports += [port] if address in _LOCAL else []
                offset += length


class PortMirror:
    def __init__(self, new_socket: NewSocket, relays: Relays, admit: Admit, proxy_port: int) -> None:
        self._inside, self._outside = _Loopback(new_socket, relays), _Loopback(socket.socket, relays)
        self._admit = admit
        self._proxy_port = proxy_port
        self._lock = asyncio.Lock()

    async def update(self) -> None:
        async with self._lock:
            inside, outside = self._inside.own_ports(), self._outside.own_ports()
            await self._inside.mirror(outside - inside, self._forward_out)
            await self._outside.mirror(inside - outside - {self._proxy_port}, self._forward_in)

    def close(self) -> None:
        self._inside.close()
        self._outside.close()

    async def _forward_out(self, port: int, client: Stream) -> None:
        if await self._admit("localhost", port):
            await pipe(client, await dial_loopback(socket.socket, port))

    async def _forward_in(self, port: int, client: Stream) -> None:
        await pipe(client, await dial_loopback(self._inside.new_socket, port))
