"""The MCP servers of a running engine, which its sessions share."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.extensions.mcp.config import ServerDefinition
from tianshu_tui.extensions.mcp.context import McpContext
from tianshu_tui.extensions.mcp.server import McpServer, import_client
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.protocol.errors import TianshuError

START_DELAY_SECONDS = 1.0  # The slow import must not delay the first keystrokes or the first request.
STAGGER_SECONDS = 0.3


class McpServers:
    def __init__(self, definitions: Iterable[ServerDefinition], context: McpContext) -> None:
        self._context = context
        self._servers = {one.name: McpServer(one, context) for one in definitions if not one.entry.disabled}
        self._starter: asyncio.Task[None] | None = None

    def __iter__(self) -> Iterator[McpServer]:
        return iter(self._servers.values())

    def get(self, name: str) -> McpServer | None:
        return self._servers.get(server_name(name))

    def named(self, name: str) -> McpServer:
        if server := self.get(name):
            return server
        raise TianshuError(f"There is no MCP server {name}. The servers are: {', '.join(self._servers) or 'none'}.")

    async def replace(self, definitions: Iterable[ServerDefinition]) -> None:
        """A server whose definition is unchanged keeps running."""
        wanted = {one.name: one for one in definitions if not one.entry.disabled}
        kept = {server.name: server for server in self if server.definition == wanted.get(server.name)}
        outdated = [server for server in self if server.name not in kept]
        self._servers = {name: kept.get(name) or McpServer(one, self._context) for name, one in wanted.items()}
        if self._starter:
            self._starter.cancel()
        await defer_cancellation(_stop(outdated))

    def start_soon(self) -> None:
        """Starts the pinned servers and those with no cached listing. The others start when a prompt needs them."""
        self._starter = asyncio.create_task(self._start_staggered())

    async def aclose(self) -> None:
        if self._starter:
            self._starter.cancel()
        await _stop(self)

    async def _start_staggered(self) -> None:
        """Starts them one by one, since ten at once would use every core and make typing lag."""
        await asyncio.sleep(START_DELAY_SECONDS)
        for server in self:
            if server.state == "not started" and (server.entry.pinned or not server.has_cached_listing):
                settled = server.start().settled
                await import_client()
                with suppress(TimeoutError):
                    await with_timeout(settled.wait(), STAGGER_SECONDS)


async def _stop(servers: Iterable[McpServer]) -> None:
    await asyncio.gather(*(server.stop() for server in servers))
