"""One connection to a server, through the `mcp` package."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from tianshu_tui import __version__
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import one_line
from tianshu_tui.extensions.mcp import oauth
from tianshu_tui.extensions.mcp.config import ServerEntry
from tianshu_tui.extensions.mcp.context import McpContext
from tianshu_tui.extensions.mcp.errors import Disconnected, LoginNeeded, ServerError, SessionLost
from tianshu_tui.extensions.mcp.listing import ListedPrompt, ListedTool, McpListing, tool_names
from tianshu_tui.extensions.mcp.results import to_json
from tianshu_tui.protocol.entries import Json
from tianshu_tui.workspace.servers import StderrTail
from tianshu_tui.workspace.shell.tree import MARK

MAX_TOOLS = 1000
MAX_PAGES = 100
MAX_SSE_BYTES = 64 << 20
MAX_DESCRIPTION = 4000
MAX_RESOURCES = 30
DEBOUNCE_SECONDS = 0.05
_WRAPPED_ERRORS = (OAuthError, httpx2.RequestError)
_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)

for _name in ("mcp", "client"):  # With no handler, Python prints the package's tracebacks over the app.
    logging.getLogger(_name).addHandler(logging.NullHandler())


@dataclass(repr=False, eq=False)
class McpConnection:
    name: str
    entry: ServerEntry  # Its variables are resolved.
    context: McpContext
    errors: StderrTail
    mark: str
    elicit: Callable[[Json], Awaitable[Json]]  # Called with each request for the user's input.
    client: Client = field(init=False)
    _changed: asyncio.Event = field(default_factory=asyncio.Event)
    _closed: bool = False
    _http_error: str = ""  # The HTTP status of the last response, if it was an error.

    async def run(self, on_listing: Callable[[McpListing], None], *, handshake_first: bool) -> None:
        """Calls `on_listing` after connecting, and after each change. It ends only by raising."""
        modes: list[Literal["legacy", "auto"]] = ["legacy", "auto"] if handshake_first else ["auto", "legacy"]
        async with AsyncExitStack() as stack:
            try:
                self.client = await stack.enter_async_context(self._client(modes[0]))
            except* MCPError as errors:
                if not isinstance(_root_cause(errors), MCPError):
                    raise
                # Some servers exit when their first message is not `initialize`.
                self.client = await stack.enter_async_context(self._client(modes[1]))
            self._closed = False
            listening = asyncio.create_task(self._subscribe())
            stack.callback(listening.cancel)
            while not self._closed:
                self._changed.clear()
                on_listing(await self._fetch_listing())
                await self._changed.wait()
                await asyncio.sleep(DEBOUNCE_SECONDS)
        raise ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed")

    async def explain(self, error: BaseException) -> ServerError:
        error, entry = _root_cause(error), self.entry
        if isinstance(error, ServerError):
            return error
        if isinstance(error, AuthorizationRequiredError):
            return LoginNeeded(self.name, error.challenge)
        if isinstance(error, SessionNotFoundError):
            return SessionLost("it has forgotten the session.")
        if isinstance(error, httpx2.RequestError):
            return Disconnected(f"cannot reach it ({str(error) or type(error).__name__}). Check its address.")
        if isinstance(error, OSError) and entry.transport == "stdio":
            return Disconnected(f"cannot start {error.filename or entry.command}: {error.strerror}. Check its entry.")
        if self._http_error:
            detail = f" ({error})" if isinstance(error, MCPError) and error.code != types.INTERNAL_ERROR else ""
            return Disconnected(f"it answered HTTP {self._http_error}{detail}. Check its address and token.")
        if isinstance(error, ConnectionClosedError):
            stderr = await self.errors.likely_cause()
            return Disconnected(f"it {'exited' if entry.command else 'hung up'}{f': {stderr}' if stderr else '.'}")
        # The details may hold an address that the user has to visit first.
        details = f" {dumps(error.data).decode()}" if isinstance(error, MCPError) and error.data else ""
        return ServerError(f"{str(error) or repr(error)}{details}")

    def _client(self, mode: str) -> Client:
        async def on_elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
            return types.ElicitResult.model_validate(await self.elicit(to_json(params)))

        async def on_message(message: object) -> None:
            if isinstance(message, _CHANGES):
                self._changed.set()

        return Client(
            self._watched_transport(),
            mode=mode,
            client_info=types.Implementation(name="tianshu", version=__version__),
            elicitation_callback=on_elicit,
            message_handler=on_message,
            cache=None,
            validate_tool_results=False,  # A result that breaks its schema is still useful to a model.
        )

    @asynccontextmanager
    async def _watched_transport(self) -> AsyncIterator[Any]:
        """Notices at once that the connection has closed. The client would notice only at its next request."""
        relay, relayed = anyio.create_memory_object_stream[Any]()

        async def forward(incoming: Any) -> None:
            with relay, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    _mend_tool_schemas(message)
                    await relay.send(message)
            self._closed = True
            self._changed.set()

        async with AsyncExitStack() as stack:
            stack.enter_context(relayed)
            open_transport = self._spawn if self.entry.transport == "stdio" else self._connect
            incoming, outgoing = await open_transport(stack)
            stack.callback(asyncio.create_task(forward(incoming)).cancel)
            yield relayed, outgoing

    async def _spawn(self, stack: AsyncExitStack) -> Any:
        entry, context = self.entry, self.context
        parameters = StdioServerParameters(
            command=os.path.expanduser(entry.command),
            args=list(entry.args),
            env={**context.environment(), **entry.env, MARK: self.mark},
            cwd=entry.cwd,
        )
        with self.errors.pipe() as errlog:
            return await stack.enter_async_context(stdio_client(parameters, errlog))

    async def _connect(self, stack: AsyncExitStack) -> Any:
        async def record_status(response: httpx2.Response) -> None:
            if response.request.method == "POST" or self.entry.transport == "sse":
                self._http_error = f"{response.status_code} {response.reason_phrase}" if response.is_error else ""

        entry = self.entry
        has_token = any(name.lower() == "authorization" for name in entry.headers)
        http = oauth.http_client(entry.url)
        http.headers.update(entry.headers)
        http.event_hooks = {"response": [record_status]}
        if not (has_token or http.build_request("GET", entry.url).url.userinfo):
            http.auth = await oauth.authenticator(entry, self.context)
        if entry.transport == "sse":
            events = sse_client(entry.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_SSE_BYTES)
            return await stack.enter_async_context(events)
        await stack.enter_async_context(http)
        return await stack.enter_async_context(
            streamable_http_client(
                entry.url, http_client=http, max_sse_event_size=MAX_SSE_BYTES, keep_open_on_network_error=True
            )
        )

    async def _subscribe(self) -> None:
        """In the newer protocol, a server reports changes only to clients that subscribe."""
        tools = self.client.server_capabilities.tools
        if self.client.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with suppress(Exception):  # Whatever ends the subscription, the server can still be called.
                async with self.client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
                    async for _ in changes:
                        self._changed.set()

    async def _fetch_listing(self) -> McpListing:
        client, supports = self.client, self.client.server_capabilities
        tools = {tool.name: tool for tool in await _all_pages(client.list_tools, "tools")} if supports.tools else {}
        if len(tools) > MAX_TOOLS:
            raise ServerError(f"it has over {MAX_TOOLS:,} tools. Have it offer fewer.")
        prompts, resources = [], {}
        with suppress(MCPError, ValueError):  # Many servers declare more than they implement.
            prompts = await _all_pages(client.list_prompts, "prompts") if supports.prompts else []
        with suppress(MCPError, ValueError):
            if supports.resources:
                resources = {str(r.uri): r for r in (await client.list_resources()).resources[:MAX_RESOURCES]}
                templates = (await client.list_resource_templates()).resource_templates
                resources |= {template.uri_template: template for template in templates[:MAX_RESOURCES]}  # type: ignore[misc]
        names = tool_names(self.name, sorted(tools))
        return McpListing(
            protocol=client.protocol_version,
            shakes_hands=client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS,
            instructions=(client.instructions or "").strip()[:MAX_DESCRIPTION],
            tools=tuple(_listed_tool(name, tools[given]) for given, name in names.items()),
            prompts=tuple(map(_listed_prompt, prompts)),
            resources={uri[:500]: _description(resource)[:100] for uri, resource in sorted(resources.items())},
        )


def _mend_tool_schemas(message: Any) -> None:
    """The client refuses a whole list of tools if one schema is not a plain object schema, as with a bare `anyOf`."""
    result = getattr(getattr(message, "message", None), "result", None)
    tools = result.get("tools") if isinstance(result, dict) else None
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            tool.pop("outputSchema", None)  # Results are not validated.
            schema = tool["inputSchema"] if isinstance(tool.get("inputSchema"), dict) else {}
            kinds = {"properties": dict, "required": list}
            kept = {key: part for key, part in schema.items() if isinstance(part, kinds.get(key, object))}
            tool["inputSchema"] = _with_items(kept) | {"type": "object"}


def _with_items(schema: Any) -> Any:
    """OpenAI and Gemini refuse a request in which an array's schema says nothing of its items."""
    if isinstance(schema, list):
        return [_with_items(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    missing: dict[str, Any] = {"items": {}} if schema.get("type") == "array" and "items" not in schema else {}
    return {key: _with_items(part) for key, part in schema.items()} | missing


def _root_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error, MCPError) and isinstance(error.__cause__, _WRAPPED_ERRORS) else error


async def _all_pages(fetch: Callable[..., Awaitable[Any]], kind: str) -> list[Any]:
    items, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await fetch(cursor=cursor)
        items += getattr(page, kind)
        if not (cursor := page.next_cursor):
            break
    return items


def _description(item: Any) -> str:
    return one_line(item.description or item.title or "")[:MAX_DESCRIPTION]


def _listed_tool(name: str, tool: types.Tool) -> ListedTool:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    return ListedTool(name, tool.name, _description(tool), tool.input_schema, read_only)


def _listed_prompt(prompt: types.Prompt) -> ListedPrompt:
    arguments = {argument.name: bool(argument.required) for argument in prompt.arguments or ()}
    return ListedPrompt(name=prompt.name, description=_description(prompt), arguments=arguments)
