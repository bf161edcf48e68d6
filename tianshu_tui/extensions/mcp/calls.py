"""Plans and runs the model's calls to MCP servers."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.extensions.mcp.errors import ServerError
from tianshu_tui.extensions.mcp.listing import ListedTool
from tianshu_tui.extensions.mcp.request_timeout import RequestTimeout
from tianshu_tui.extensions.mcp.results import to_tool_output
from tianshu_tui.extensions.mcp.server import McpServer
from tianshu_tui.extensions.mcp.tool_selector import McpToolSelector, strip_titles
from tianshu_tui.policy.mcp import server_of
from tianshu_tui.protocol.entries import Irreversible, Json, ToolSpec
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import ToolProgressed
from tianshu_tui.protocol.tools import Action, AnyTool, CallContext, Effects, Output, Tool, ToolInput

if TYPE_CHECKING:
    from mcp import Client

MAX_CHARACTERS = 4000


class McpInput(ToolInput):
    """Get an MCP server's tools, or read one of its resources."""

    server: str
    resource: str = ""


class McpCalls:
    def __init__(self, selector: McpToolSelector) -> None:
        self.selector = selector
        self.loader: AnyTool = Tool("mcp", McpInput, partial(_plan_mcp, selector))

    def pinned_specs(self) -> list[ToolSpec]:
        return self.selector.pinned_specs()

    def schemas(self) -> dict[str, Json]:
        listings = (server.listing for server in self.selector.servers if server.listing)
        return {tool.name: tool.input_schema for listing in listings for tool in listing.tools}

    def plan(self, name: str, arguments: Json) -> Action:
        """The tool's name is checked only when the action runs, since the server may not have started yet."""
        server = _find_server(self.selector, server_of(name))
        run = partial(_call, self.selector, server, name, arguments)
        return Action(dumps(arguments).decode() if arguments else "", Effects(mcp_server=server.name), run)


def _plan_mcp(selector: McpToolSelector, args: McpInput) -> Action:
    server = _find_server(selector, args.server)

    async def load_tools(_: CallContext) -> Output:
        try:
            counts = (await server.fresh_listing()).counts
        except ServerError as error:
            raise ToolError(f"MCP server {server.name}: {error}") from None
        selector.select(server)
        return Output(f"{server.name} has {counts}; see its notice.", counts)

    async def read(context: CallContext) -> Output:
        return await _send(server, lambda client, _: client.read_resource(args.resource), context)

    if args.resource:
        return Action(f"{server.name} {args.resource}", Effects(mcp_server=server.name), read)
    return Action(server.name, Effects(), load_tools)


async def _call(
    selector: McpToolSelector, server: McpServer, name: str, arguments: Json, context: CallContext
) -> Output:
    tool: ListedTool | None = None

    async def send(client: "Client", timeout: RequestTimeout) -> Any:
        nonlocal tool

        async def report(progress: float, total: float | None, message: str | None) -> None:
            timeout.extend()
            text = context.masker.mask(message or "")[:200]
            note = f"{progress / total:.0%} {text}" if total else text or f"{progress:g}"
            context.emit(ToolProgressed(context.call_id, note.strip()))

        assert server.listing
        if (tool := server.listing.tool(name)) is None:
            selector.select(server)
            raise ServerError(f"it has no tool {name}; see its notice.")
        return await client.call_tool(tool.given_name, arguments, progress_callback=report)

    output = await _send(server, send, context)
    if tool is None:
        return output
    if output.failed and not server.entry.pinned and f"\n{name}: " not in selector.notice_for(server):
        schema = dumps(strip_titles(tool.input_schema)).decode()[:MAX_CHARACTERS]
        output = replace(output, text=f"{output.text}\n{name} takes {schema}")
    irreversible = Irreversible(f"{name} was called. Only its changes to files go back.")
    return output if tool.read_only else replace(output, facts=(irreversible,))


async def _send(
    server: McpServer, send: "Callable[[Client, RequestTimeout], Awaitable[Any]]", context: CallContext
) -> Output:
    try:
        result = await server.request(send)
    except ServerError as error:
        return Output(f"MCP server {server.name}: {context.masker.mask(str(error))[:MAX_CHARACTERS]}", failed=True)
    return await asyncio.to_thread(to_tool_output, result, context.artifacts, context.masker)


def _find_server(selector: McpToolSelector, name: str) -> McpServer:
    try:
        return selector.servers.named(name)
    except TianshuError as error:
        raise ToolError(str(error)) from None
