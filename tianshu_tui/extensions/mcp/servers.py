"""All the servers of a running engine."""

import asyncio
from collections.abc import Iterable, Iterator

from tianshu_tui.extensions.mcp.config import Definition
from tianshu_tui.extensions.mcp.server import Server
from tianshu_tui.extensions.mcp.surroundings import Surroundings
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.protocol.errors import TianshuError

SURVEY_DELAY_SECONDS = 1.0  # The first keys and the first request should not share the interpreter with an import.


class Servers:
    def __init__(self, definitions: Iterable[Definition], around: Surroundings) -> None:
        self._servers = {one.name: Server(one, around) for one in definitions if not one.entry.disabled}
        self._survey: asyncio.TimerHandle | None = None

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

        def survey() -> None:
            for server in self:
                if server.state == "not started" and (server.entry.pinned or not server.is_known):
                    server.start()

        self._survey = asyncio.get_running_loop().call_later(SURVEY_DELAY_SECONDS, survey)

    async def aclose(self) -> None:
        if self._survey:
            self._survey.cancel()
        await asyncio.gather(*(server.stop() for server in self))
