"""Creates the configured MCP servers, and describes their state."""

from collections.abc import Collection, Iterator

from tianshu_tui.base.masking import Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.extensions.mcp.config import ServerDefinitions
from tianshu_tui.extensions.mcp.context import McpContext
from tianshu_tui.extensions.mcp.server import McpServer, in_one_line
from tianshu_tui.extensions.mcp.servers import McpServers
from tianshu_tui.extensions.mcp.tool_selector import McpToolSelector
from tianshu_tui.protocol.events import Emit
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.providers.oauth_callback import open_browser

NO_SERVER = "No MCP server is in use. `tianshu mcp add` adds one, with no restart."


def servers_from(
    definitions: ServerDefinitions, paths: Paths, masker: Masker, hidden: Collection[str], asker: Asker, emit: Emit
) -> McpServers:
    context = McpContext(paths, Credentials(paths.home, masker), masker, hidden, asker, emit, open_browser)
    return McpServers(definitions.servers.values(), context)


def status_line(server: McpServer) -> str:
    if server.state == "failed" and server.failure:
        return in_one_line(server.failure)
    return server.listing.counts if server.listing else ""


def overview(selector: McpToolSelector | None) -> Iterator[tuple[str, str, str, str]]:
    """Yields each server's name, state, use in this session, and what it offers or why it failed."""
    if selector:
        for server in selector.servers:
            use = "pinned" if server.entry.pinned else "used" if selector.is_offered(server) else "skipped"
            yield server.name, server.state, use, status_line(server)
