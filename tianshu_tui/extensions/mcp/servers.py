"""All the servers of a running engine."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tianshu_tui.extensions.mcp.config import Definition
from tianshu_tui.extensions.mcp.server import Server, import_client
from tianshu_tui.extensions.mcp.surroundings import Surroundings
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.protocol.errors import TianshuError

SURVEY_DELAY_SECONDS = 1.0  # The first keys and the first request should not share the interpreter with an import.
HEAD_START_SECONDS = 0.3


class Servers:
    def __init__(self, definitions: Iterable[Definition], around: Surroundings) -> None:
        self._servers = {one.name: Server(one, around) for one in definitions if not one.entry.disabled}
        self._survey: asyncio.Task[None] | None = None

    def __iter__(self) -> Iterator[Server]:
        return iter(self._servers.values())

    def get(self, name: str) -> Server | None:
        return self._servers.get(server_name(name))

    def named(self, name: str) -> Server:
        if server := self.get(name):
            return server
        raise TianshuError(f"There is no MCP server {name}. The servers are: {', '.join(self._servers) or 'none'}.")

    def start_soon(self) -> None:
        """Those whose tools are not known yet, and the pinned ones. The others start when a prompt needs them."""
        self._survey = asyncio.create_task(self._start_in_turn())

    async def aclose(self) -> None:
        if self._survey:
            self._survey.cancel()
        await asyncio.gather(*(server.stop() for server in self))

    async def _start_in_turn(self) -> None:
        """Ten at once would take every core from the user's typing."""
        await asyncio.sleep(SURVEY_DELAY_SECONDS)
        for server in self:
            if server.state == "not started" and (server.entry.pinned or not server.is_known):
                settled = server.start().settled
                await import_client()
                with suppress(TimeoutError):
                    await asyncio.wait_for(settled.wait(), HEAD_START_SECONDS)
