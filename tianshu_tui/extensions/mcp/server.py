"""One MCP server. It is started when it is first needed, and again after it has failed."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import one_line
from tianshu_tui.config.scripts import ScriptGuard
from tianshu_tui.extensions.mcp.config import ServerDefinition, ServerEntry
from tianshu_tui.extensions.mcp.context import McpContext
from tianshu_tui.extensions.mcp.elicitation import answer_elicitation
from tianshu_tui.extensions.mcp.errors import Disconnected, LoginNeeded, ServerError, SessionLost
from tianshu_tui.extensions.mcp.listing import ListingCache, McpListing
from tianshu_tui.extensions.mcp.request_timeout import RequestTimeout
from tianshu_tui.extensions.mcp.results import to_json
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.events import Announced
from tianshu_tui.workspace.servers import GRACE_SECONDS, StderrTail, end_processes
from tianshu_tui.workspace.shell.tree import new_mark

if TYPE_CHECKING:
    from mcp import Client

    from tianshu_tui.extensions.mcp.connection import McpConnection

MAX_RETRIES = 2
MAX_ERROR_CHARACTERS = 300
# These are imported one by one, because quitting waits for the import that is running.
_IMPORTS = ("mcp_types", "httpx2", "anyio.abc", "starlette.applications", "tianshu_tui.extensions.mcp.connection")
_IMPORTER = ThreadPoolExecutor(1)  # Otherwise ten servers would take every thread of the loop's own pool.
_LOG_IN, _NOT_NOW = "Log in", "Not now"


class _ConnectionAttempt:
    """One attempt to connect, and the connection that it leads to."""

    def __init__(self) -> None:
        self.mark = new_mark()
        self.settled = asyncio.Event()
        self.task: asyncio.Task[None]
        self.connection: McpConnection | None = None
        self.failure: ServerError | None = None

    async def close(self, *, has_processes: bool) -> None:
        self.task.cancel()
        await asyncio.wait([self.task], timeout=GRACE_SECONDS)
        if has_processes and self.connection:
            await asyncio.to_thread(end_processes, self.mark)
        while not (await asyncio.wait([self.task], timeout=GRACE_SECONDS))[0]:
            self.task.cancel()


class McpServer:
    def __init__(self, definition: ServerDefinition, context: McpContext) -> None:
        self.definition = definition
        self.name, self.entry = definition.name, definition.entry
        self.errors = StderrTail()
        self.failure: ServerError | None = None
        self._context = context
        self._cache = ListingCache(context.paths, definition)
        self._scripts = ScriptGuard(self.entry.words, context.paths.project, self.entry.cwd)
        self._live_listing: McpListing | None = None
        self._attempt: _ConnectionAttempt | None = None
        self._background: set[asyncio.Future[None]] = set()
        self._timeouts: set[RequestTimeout] = set()

    @property
    def listing(self) -> McpListing | None:
        """The live listing or, before the server has connected, the cached one."""
        return self._live_listing or self._cached_listing

    @property
    def has_cached_listing(self) -> bool:
        return self._cache.is_fresh and self.listing is not None

    @property
    def state(self) -> Literal["not started", "connecting", "connected", "failed"]:
        if self._attempt:
            return "connected" if self._attempt.settled.is_set() else "connecting"
        return "failed" if self.failure else "not started"

    def start(self) -> _ConnectionAttempt:
        if self._attempt is None:
            attempt = self._attempt = _ConnectionAttempt()
            attempt.task = asyncio.create_task(self._run(attempt))
        return self._attempt

    async def wait_until_started(self) -> None:
        """Starts the server, and waits until it has connected or failed."""
        await self.start().settled.wait()

    async def fresh_listing(self) -> McpListing:
        await self._connected()
        assert self.listing
        return self.listing

    async def stop(self) -> None:
        if self._attempt:
            self._drop(self._attempt, Disconnected("it was stopped."))
        self.failure = None
        if self._background:
            await asyncio.wait(self._background)

    async def request(self, send: "Callable[[Client, RequestTimeout], Awaitable[Any]]") -> Json:
        """Connects if necessary. A request is retried only if the server rejected it without running it."""
        for _ in range(MAX_RETRIES):
            try:
                return await self._request_once(send)
            except SessionLost:
                continue
            except LoginNeeded as need:
                question = f"The MCP server {self.name} needs you to log in, in your browser."
                if await self._context.asker.ask(question, (_LOG_IN, _NOT_NOW), default=_LOG_IN) != _LOG_IN:
                    raise
                await self.log_in(need)
        return await self._request_once(send)

    async def log_in(self, need: LoginNeeded | None = None) -> None:
        entry = await self._http_entry()
        from tianshu_tui.extensions.mcp.oauth import log_in

        await log_in(entry, self._context, need.challenge if need else None)
        await self.stop()

    async def log_out(self) -> bool:
        entry = await self._http_entry()
        from tianshu_tui.extensions.mcp.oauth import log_out

        await self.stop()
        return await log_out(entry, self._context)

    @cached_property
    def _cached_listing(self) -> McpListing | None:
        return self._cache.read()

    async def _http_entry(self) -> ServerEntry:
        if self.entry.transport == "stdio":
            raise ServerError('it runs on this machine, and has no login. Give it a token under "env".')
        await import_client()
        return self._context.resolved(self.entry)

    async def _connected(self) -> _ConnectionAttempt:
        await (attempt := self.start()).settled.wait()
        if attempt.failure:
            raise attempt.failure
        return attempt

    async def _request_once(self, send: "Callable[[Client, RequestTimeout], Awaitable[Any]]") -> Json:
        attempt = await self._connected()
        assert attempt.connection
        self._timeouts.add(timeout := RequestTimeout(self.entry.seconds))
        try:
            async with timeout.running():
                return to_json(await send(attempt.connection.client, timeout))
        except TimeoutError:
            raise self._timeout_error() from None
        except Exception as error:
            failure = attempt.failure or await attempt.connection.explain(error)
            if isinstance(failure, Disconnected):
                self._fail(attempt, failure)
            raise failure from None
        finally:
            self._timeouts.remove(timeout)

    async def _run(self, attempt: _ConnectionAttempt) -> None:
        def on_listing(listing: McpListing) -> None:
            deadline.cancel()
            self._live_listing, self.failure = listing, None
            attempt.settled.set()
            masked = self._context.masker.mask(dumps(listing).decode())
            self._in_background(asyncio.to_thread(self._cache.write, masked))

        try:
            if objection := await self._scripts.objection(f"The MCP server {self.name}", self._context.asker):
                raise ServerError(f"it {objection}")
            entry = self._context.with_working_folder(self._context.resolved(self.entry), self.definition.file)
            await import_client()
            from tianshu_tui.extensions.mcp.connection import McpConnection
        except Exception as error:  # Even a damaged installation must not leave a prompt waiting.
            return self._fail(attempt, ServerError(str(error)))
        attempt.connection = McpConnection(self.name, entry, self._context, self.errors, attempt.mark, self._elicit)
        deadline = asyncio.get_running_loop().call_later(entry.seconds, self._fail, attempt, self._timeout_error())
        try:
            await attempt.connection.run(on_listing, handshake_first=bool(self.listing and self.listing.shakes_hands))
        except Exception as error:
            self._fail(attempt, await attempt.connection.explain(error))
        finally:
            deadline.cancel()

    async def _elicit(self, request: Json) -> Json:
        """A server may ask the user a question only while a request to it is running."""
        for timeout in self._timeouts:
            return await timeout.pausing_for(answer_elicitation(self.name, request, self._context))
        return {"action": "cancel"}

    def _timeout_error(self) -> ServerError:
        advice = f"`tianshu mcp set-timeout {self.name} MS` allows more"
        return ServerError(f"it did not answer within {self.entry.timeout:,} ms; {advice}.")

    def _fail(self, attempt: _ConnectionAttempt, failure: ServerError) -> None:
        if attempt is not self._attempt:
            return
        self._drop(attempt, failure)
        if str(failure) != str(self.failure) and not isinstance(failure, SessionLost):
            self._context.emit(Announced(f"MCP server {self.name}: {in_one_line(failure)}", "warning"))
        self.failure = failure

    def _drop(self, attempt: _ConnectionAttempt, failure: ServerError) -> None:
        self._attempt, attempt.failure = None, failure
        attempt.settled.set()
        self._in_background(attempt.close(has_processes=self.entry.transport == "stdio"))

    def _in_background(self, work: Awaitable[None]) -> None:
        self._background.add(future := asyncio.ensure_future(work))
        future.add_done_callback(self._background.discard)


def in_one_line(failure: ServerError) -> str:
    return one_line(str(failure))[:MAX_ERROR_CHARACTERS]


async def import_client() -> None:
    for module in _IMPORTS:
        await asyncio.get_running_loop().run_in_executor(_IMPORTER, import_module, module)
