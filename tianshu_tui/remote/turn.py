"""The terminal's end of one turn on a server. To the host it is a model, and is trusted no more than one."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from msgspec import DecodeError
from msgspec.json import Decoder
from msgspec.structs import replace

from tianshu_tui.base.text import inert
from tianshu_tui.network.client import httpx
from tianshu_tui.protocol.entries import Reply, ToolCall
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.remote import KEY_HEADER, Pending, ServerEvent, StepEnded, StepFailed, Wanted
from tianshu_tui.protocol.seams import Part, Request
from tianshu_tui.providers.backoff import Unreachable, backoff
from tianshu_tui.providers.sse import EventSplitter
from tianshu_tui.remote.client import Server
from tianshu_tui.remote.steps import Steps

ATTEMPTS = 8
POLL_SECONDS = 0.5
FAREWELL_SECONDS = 2
_EVENT: Decoder[ServerEvent] = Decoder(ServerEvent)
_PENDING = Decoder(Pending)


class RemoteTurn:
    def __init__(self, server: Server, session_id: str) -> None:
        self.fingerprint: list[tuple[str, int]] = []
        self._server = server
        self._path = f"sessions/{session_id}"
        self._headers = {KEY_HEADER: secrets.token_hex(32)}
        self._steps = Steps()
        self._number = 0
        self._seen = 0  # Of this step's events.
        self._response: httpx.Response | None = None
        self._feed: AsyncIterator[ServerEvent] | None = None

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        reply, calls = Reply(), list[ToolCall]()
        try:
            async with aclosing(self._events(request)) as events:
                async for event in events:
                    match event:
                        case Reply():
                            reply, calls = event, []
                        case Wanted():
                            calls.append(event.call)
                        case StepFailed():
                            raise ProviderError(event.fault, inert(event.message))
                        case StepEnded():
                            self.fingerprint[event.kept :] = event.segments
                            break
                        case _:
                            yield event
        except DecodeError as error:
            raise TianshuError(f"The server's answer is not understood ({error}). Update both ends.") from None
        if len({call.id for call in calls} - self._steps.call_ids) < len(calls):
            raise TianshuError("The server asked for a call a second time, so none of that step's calls ran.")
        yield replace(reply, calls=tuple(calls))

    async def end(self) -> None:
        """If the server does not hear this, it ends the turn at the ceiling."""
        with suppress(TianshuError, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self._server.send("DELETE", f"{self._path}/turn", self._headers)
        await self._hang_up()

    async def _events(self, request: Request) -> AsyncGenerator[ServerEvent, None]:
        """Each event of the next step once, from the stream or else from the mailbox. Goes on until it is closed."""
        self._number, self._seen = self._number + 1, 0
        is_lost, failures = True, 0  # Only a step that nobody has or works on is posted.
        while True:
            try:
                if is_lost:
                    is_lost = False
                    async with aclosing(self._posted(request)) as events:
                        async for event in events:
                            self._seen += 1
                            yield event
                for event in await self._missed():
                    yield event
                is_lost = True
                if self._seen or failures:
                    raise Unreachable("The server lost this step")
                failures += 1
            except Unreachable as failure:
                if (failures := failures + 1) > ATTEMPTS:
                    raise TianshuError(f"{failure}. Every finished step was kept; ask to go on.") from None
                seconds, self._seen = max(failure.wait, backoff(failures)), 0
                yield RetryScheduled(str(failure), seconds, failures, ATTEMPTS)
                await asyncio.sleep(seconds)

    async def _posted(self, request: Request) -> AsyncGenerator[ServerEvent, None]:
        """Ends quietly if the connection does, since only the mailbox can say what became of the step."""
        with suppress(Unreachable, httpx.RequestError):
            if feed := await (self._answer(request) if self._feed else self._open(request)):
                while event := await anext(feed, None):
                    yield event
        await self._hang_up()

    async def _open(self, request: Request) -> AsyncIterator[ServerEvent] | None:
        self._steps = Steps()
        body = await asyncio.to_thread(self._steps.encode, self._number, request)
        self._response = await self._server.send("POST", f"{self._path}/turn", self._headers, body, stream=True)
        self._feed = _events_of(self._response) if self._response else None
        return self._feed

    async def _answer(self, request: Request) -> AsyncIterator[ServerEvent] | None:
        body = await asyncio.to_thread(self._steps.encode, self._number, request)
        return self._feed if await self._server.send("POST", f"{self._path}/results", self._headers, body) else None

    async def _missed(self) -> tuple[ServerEvent, ...]:
        headers = self._headers | {"Last-Event-ID": f"{self._number}.{self._seen}"}
        while response := await self._server.send("GET", f"{self._path}/pending", headers):
            if not (pending := _PENDING.decode(response.content)).working:
                return pending.events
            await asyncio.sleep(POLL_SECONDS)
        return ()

    async def _hang_up(self) -> None:
        response, self._response, self._feed = self._response, None, None
        if response:
            await response.aclose()


async def _events_of(response: httpx.Response) -> AsyncIterator[ServerEvent]:
    splitter = EventSplitter()
    async for chunk in response.aiter_bytes():
        for data in splitter.feed(chunk):
            yield _EVENT.decode(data)
