"""Runs the sandbox's proxy and port mirroring, and decides which destinations commands may reach."""

import asyncio
import socket
import sys
from functools import partial

from tianshu_tui.workspace.sandbox.grants import Grants, destination
from tianshu_tui.workspace.sandbox.ports import PortMirror
from tianshu_tui.workspace.sandbox.proxy import proxy
from tianshu_tui.workspace.sandbox.registries import Registries
from tianshu_tui.workspace.sandbox.relay import NewSocket, Relays, bound


class SandboxNetwork:
    def __init__(self, grants: Grants) -> None:
        self.proxy_port = 0
        self._grants = grants
        self._registries = Registries()
        self._relays = Relays()
        self._proxy: asyncio.Server | None = None
        self._ports: PortMirror | None = None

    async def start(self, new_socket: NewSocket) -> None:
        listener = bound(new_socket(socket.AF_INET), "127.0.0.1", 0)
        self.proxy_port = listener.getsockname()[1]
        self._proxy = await self._relays.serve(listener, partial(proxy, self._admit))
        if sys.platform == "linux":
            self._ports = PortMirror(new_socket, self._relays, self._admit, self.proxy_port)

    def is_open(self, port: int) -> bool:
        """Whether a port of this machine can be reached without a question."""
        is_known = port == self.proxy_port or self._registries.include("localhost", port)
        return is_known or destination("localhost", port) in self._grants.saved()

    async def update(self) -> None:
        if self._ports:
            await self._ports.update()

    async def aclose(self) -> None:
        if self._proxy:
            self._proxy.close()
        if self._ports:
            self._ports.close()
        await self._relays.aclose()

    async def _admit(self, host: str, port: int) -> bool:
        if not self._registries.include(host, port):
            await self._registries.load_defaults()
        return self._registries.include(host, port) or await self._grants.admit(destination(host, port))
