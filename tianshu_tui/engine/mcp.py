"""Sets up the MCP servers, for an engine and for `tianshu mcp`. Loaded only when one is configured."""

from collections.abc import Collection

from tianshu_tui.base.masking import Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.extensions.mcp.config import Definitions
from tianshu_tui.extensions.mcp.server import Server, in_one_line
from tianshu_tui.extensions.mcp.servers import Servers
from tianshu_tui.extensions.mcp.surroundings import Surroundings
from tianshu_tui.protocol.events import Emit
from tianshu_tui.protocol.seams import Asker


def servers_from(
    definitions: Definitions, paths: Paths, masker: Masker, hidden: Collection[str], asker: Asker, emit: Emit
) -> Servers:
    around = Surroundings(paths, Credentials(paths.home, masker), masker, hidden, asker, emit, _open_browser)
    return Servers(definitions.servers.values(), around)


def condition(server: Server) -> str:
    if server.state == "failed" and server.failure:
        return in_one_line(server.failure)
    return server.listing.counts if server.listing else ""


def _open_browser(address: str) -> None:
    from tianshu_tui.providers.loopback import open_browser

    open_browser(address)
