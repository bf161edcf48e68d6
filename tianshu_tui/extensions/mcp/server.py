"""One server's life: it is started when it is first needed, and again after it has failed."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import one_line
from tianshu_tui.config.scripts import Scripts
from tianshu_tui.extensions.mcp.config import Definition, ServerEntry
from tianshu_tui.extensions.mcp.failures import Disconnected, LoginNeeded, ServerError, SessionLost
from tianshu_tui.extensions.mcp.forms import fill_in
from tianshu_tui.extensions.mcp.listing import Listing, ListingFile
from tianshu_tui.extensions.mcp.patience import Patience
from tianshu_tui.extensions.mcp.surroundings import Surroundings
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.events import Announced
from tianshu_tui.workspace.servers import GRACE_SECONDS, ErrorOutput, end_processes
from tianshu_tui.workspace.shell.tree import new_mark

if TYPE_CHECKING:
    from mcp import Client

    from tianshu_tui.extensions.mcp.connection import Connection

MOST_RETRIES = 2
PROBLEM_CHARACTERS = 300
# In stages, because quitting waits for the one that is under way.
_IMPORTS = ("mcp_types", "httpx2", "anyio.abc", "starlette.applications", "tianshu_tui.extensions.mcp.connection")
_IMPORTER = ThreadPoolExecutor(1)  # Or else ten servers would hold every thread of the loop's own pool.
_LOG_IN, _NOT_NOW = "Log in", "Not now"


class _Link:
    """One attempt to connect, and the connection that it leads to."""

    def __init__(self) -> None:
        self.mark = new_mark()
        self.settled = asyncio.Event()
        self.task: asyncio.Task[None]
        self.connection: Connection | None = None
        self.failure: ServerError | None = None

    async def close(self, *, has_processes: bool) -> None:
        self.task.cancel()
        await asyncio.wait([self.task], timeout=GRACE_SECONDS)
        if has_processes and self.connection:
            await asyncio.to_thread(end_processes, self.mark)
        while not (await asyncio.wait([self.task], timeout=GRACE_SECONDS))[0]:
            self.task.cancel()


class Server:
    def __init__(self, definition: Definition, around: Surroundings) -> None:
        self.definition = definition
        self.name, self.entry = definition.name, definition.entry
        self.errors = ErrorOutput()
        self.failure: ServerError | None = None
        self._around = around
        self._scripts = Scripts(self.entry.words, around.paths.project, self.entry.cwd)
        self._learned: Listing | None = None
        self._link: _Link | None = None
        self._chores: set[asyncio.Future[None]] = set()
        self._waits: set[Patience] = set()

    @property
    def listing(self) -> Listing | None:
        """From the connection or, before there is one, from an earlier run."""
        return self._learned or self._remembered

    @property
    def is_known(self) -> bool:
        return self._file.is_fresh and self.listing is not None

    @property
    def state(self) -> Literal["not started", "connecting", "connected", "failed"]:
        if self._link:
            return "connected" if self._link.settled.is_set() else "connecting"
        return "failed" if self.failure else "not started"

    def start(self) -> _Link:
        if self._link is None:
            link = self._link = _Link()
            link.task = asyncio.create_task(self._live(link))
        return self._link

    async def settle(self) -> None:
        """Until it has connected or failed."""
        await self.start().settled.wait()

    async def fresh_listing(self) -> Listing:
        await self._connected()
        assert self.listing
        return self.listing

    async def stop(self) -> None:
        if self._link:
            self._drop(self._link, Disconnected("it was stopped."))
        self.failure = None
        if self._chores:
            await asyncio.wait(self._chores)

    async def request(self, send: "Callable[[Client, Patience], Awaitable[Any]]") -> Json:
        """Connects if need be. Only what the server has turned away unread is sent again."""
        for _ in range(MOST_RETRIES):
            try:
                return await self._request_once(send)
            except SessionLost:
                continue
            except LoginNeeded as need:
                question = f"The MCP server {self.name} needs you to log in, in your browser."
                if await self._around.asker.ask(question, (_LOG_IN, _NOT_NOW), default=_LOG_IN) != _LOG_IN:
                    raise
                await self.log_in(need)
        return await self._request_once(send)

    async def log_in(self, need: LoginNeeded | None = None) -> None:
        entry = await self._web_entry()
        from tianshu_tui.extensions.mcp.oauth import log_in

        await log_in(entry, self._around, need.challenge if need else None)
        await self.stop()

    async def log_out(self) -> bool:
        entry = await self._web_entry()
        from tianshu_tui.extensions.mcp.oauth import log_out

        await self.stop()
        return await log_out(entry, self._around)

    @cached_property
    def _file(self) -> ListingFile:
        return ListingFile(self._around.paths, self.definition)

    @cached_property
    def _remembered(self) -> Listing | None:
        return self._file.read()

    async def _web_entry(self) -> ServerEntry:
        if self.entry.transport == "stdio":
            raise ServerError('it runs on this machine, and has no login. Give it a token under "env".')
        await import_client()
        return self._around.resolved(self.entry)

    async def _connected(self) -> _Link:
        await (link := self.start()).settled.wait()
        if link.failure:
            raise link.failure
        return link

    async def _request_once(self, send: "Callable[[Client, Patience], Awaitable[Any]]") -> Json:
        link = await self._connected()
        from tianshu_tui.extensions.mcp.connection import plain

        assert link.connection
        self._waits.add(patience := Patience(self.entry.seconds))
        try:
            async with patience.running():
                return plain(await send(link.connection.client, patience))
        except TimeoutError:
            raise self._silence() from None
        except Exception as error:
            failure = link.failure or await link.connection.explain(error)
            if isinstance(failure, Disconnected):
                self._fail(link, failure)
            raise failure from None
        finally:
            self._waits.remove(patience)

    async def _live(self, link: _Link) -> None:
        def learn(listing: Listing) -> None:
            deadline.cancel()
            self._learned, self.failure = listing, None
            link.settled.set()
            self._do(asyncio.to_thread(self._file.write, self._around.masker.mask(dumps(listing).decode())))

        try:
            if objection := await self._scripts.objection(f"The MCP server {self.name}", self._around.asker):
                raise ServerError(f"it {objection}")
            entry = self._around.placed(self._around.resolved(self.entry), self.definition.file)
            await import_client()
            from tianshu_tui.extensions.mcp.connection import Connection
        except Exception as error:  # Even a damaged installation must not leave a prompt waiting.
            return self._fail(link, ServerError(str(error)))
        link.connection = Connection(self.name, entry, self._around, self.errors, link.mark, self._answer)
        deadline = asyncio.get_running_loop().call_later(entry.seconds, self._fail, link, self._silence())
        try:
            await link.connection.run(learn, shakes_hands=bool(self.listing and self.listing.shakes_hands))
        except Exception as error:
            self._fail(link, await link.connection.explain(error))
        finally:
            deadline.cancel()

    async def _answer(self, request: Json) -> Json:
        """A server may ask only while somebody waits for it."""
        for patience in self._waits:
            return await patience.pausing_for(fill_in(self.name, request, self._around))
        return {"action": "cancel"}

    def _silence(self) -> ServerError:
        advice = f"`tianshu mcp set-timeout {self.name} MS` allows more"
        return ServerError(f"it did not answer within {self.entry.timeout:,} ms; {advice}.")

    def _fail(self, link: _Link, failure: ServerError) -> None:
        if link is not self._link:
            return
        self._drop(link, failure)
        if str(failure) != str(self.failure) and not isinstance(failure, SessionLost):
            self._around.emit(Announced(f"MCP server {self.name}: {in_one_line(failure)}", "warning"))
        self.failure = failure

    def _drop(self, link: _Link, failure: ServerError) -> None:
        self._link, link.failure = None, failure
        link.settled.set()
        self._do(link.close(has_processes=self.entry.transport == "stdio"))

    def _do(self, work: Awaitable[None]) -> None:
        self._chores.add(chore := asyncio.ensure_future(work))
        chore.add_done_callback(self._chores.discard)


def in_one_line(failure: ServerError) -> str:
    return one_line(str(failure))[:PROBLEM_CHARACTERS]


async def import_client() -> None:
    for module in _IMPORTS:
        await asyncio.get_running_loop().run_in_executor(_IMPORTER, import_module, module)
