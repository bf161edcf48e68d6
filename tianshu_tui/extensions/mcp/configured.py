"""Keeps an engine's MCP servers in step with their files. It imports little until there is a server."""

import asyncio
from collections.abc import Collection
from typing import TYPE_CHECKING

from tianshu_tui.agent.services import Services
from tianshu_tui.extensions.mcp.config import ServerDefinitions, load_definitions, user_file
from tianshu_tui.protocol.entries import Json

if TYPE_CHECKING:
    from tianshu_tui.extensions.mcp.servers import McpServers


class ConfiguredServers:
    def __init__(self, services: Services, hidden: Collection[str], given: Json, *, trust: bool) -> None:
        self.servers: McpServers | None = None
        self._services, self._hidden, self._given = services, hidden, given
        self._definitions = found = load_definitions(services.paths, trust=trust, given=given)
        self.warnings = found.warnings
        self._known_warnings = {*found.warnings, *(request.skipped for request in found.trust_requests)}
        self._create_servers()

    async def refresh(self) -> None:
        """--trust does not cover what is written later, since the model may have written it."""
        paths = self._services.paths
        found = await asyncio.to_thread(load_definitions, paths, given=self._given)
        for warning in found.warnings:
            if warning not in self._known_warnings:
                self._known_warnings.add(warning)
                self._services.warn(warning)
        # An edit to a project's file or script ends its trust, but must not stop the servers that were accepted.
        own = user_file(paths)
        for name, running in self._definitions.servers.items():
            if running.file != own and (name not in found.servers or found.servers[name].file == own):
                found.servers[name] = running
        if found.servers != self._definitions.servers:
            self._definitions = ServerDefinitions(dict(sorted(found.servers.items())))
            if self.servers:
                await self.servers.replace(self._definitions.servers.values())
            self._create_servers()
            self.start_soon()

    def start_soon(self) -> None:
        if self.servers:
            self.servers.start_soon()

    def _create_servers(self) -> None:
        if not self.servers and any(not server.entry.disabled for server in self._definitions.servers.values()):
            from tianshu_tui.extensions.mcp.setup import servers_from

            it = self._services
            self.servers = servers_from(self._definitions, it.paths, it.masker, self._hidden, it.dialogs, it.emit)
