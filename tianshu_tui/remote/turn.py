"""The client's end of one turn on a server. The server's replies are trusted no more than a model's."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from msgspec import DecodeError
from msgspec.json import Decoder
from msgspec.structs import replace

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.text import escape_controls
from tianshu_tui.network.client import httpx
from tianshu_tui.protocol.entries import Reply, ToolCall
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.interfaces import Request, StreamPart
from tianshu_tui.protocol.remote import KEY_HEADER, PendingEvents, ServerEvent, StepEnded, StepFailed, Wanted
from tianshu_tui.providers.backoff import Unreachable, backoff
from tianshu_tui.providers.sse import EventSplitter
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.steps import StepEncoder

ATTEMPTS = 8
POLL_SECONDS = 0.5
END_TIMEOUT_SECONDS = 2
_EVENT: Decoder[ServerEvent] = Decoder(ServerEvent)
_PENDING = Decoder(PendingEvents)


class RemoteTurn:
    def __init__(self, server: ServerClient, session_id: str) -> None:
        self.fingerprint: list[tuple[str, int]] = []
        self._server = server
        self._path = f"sessions/{session_id}"
        self._headers = {KEY_HEADER: secrets.token_hex(32)}
        self._steps = StepEncoder()
        self._number = 0
        self._seen = 0  # How many of this step's events have arrived.
        self._response: httpx.Response | None = None
        self._incoming: AsyncIterator[ServerEvent] | None = None

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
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
                            raise ProviderError(event.fault, escape_controls(event.message))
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
        """If this request is lost, the server ends the turn at its time limit."""
        with suppress(TianshuError, TimeoutError):
            await with_timeout(self._server.send("DELETE", f"{self._path}/turn", self._headers), END_TIMEOUT_SECONDS)
        await self._close_stream()

    async def _events(self, request: Request) -> AsyncGenerator[ServerEvent, None]:
        """Yields each event of the next step once, from the stream or else from `/pending`, until it is closed."""
        self._number, self._seen = self._number + 1, 0
        must_post, failures = True, 0  # A step is posted only if the server neither has it nor works on it.
        while True:
            try:
                if must_post:
                    must_post = False
                    async with aclosing(self._post_step(request)) as events:
                        async for event in events:
                            self._seen += 1
                            yield event
                for event in await self._fetch_missed():
                    yield event
                must_post = True
                if self._seen or failures:
                    raise Unreachable("The server lost this step")
                failures += 1
            except Unreachable as failure:
                if (failures := failures + 1) > ATTEMPTS:
                    raise TianshuError(f"{failure}. Every finished step was kept; ask to go on.") from None
                seconds, self._seen = max(failure.wait, backoff(failures)), 0
                yield RetryScheduled(str(failure), seconds, failures, ATTEMPTS)
                await asyncio.sleep(seconds)

    async def _post_step(self, request: Request) -> AsyncGenerator[ServerEvent, None]:
        """Ends without an error if the connection drops, because only `/pending` can say what became of the step."""
        with suppress(Unreachable, httpx.RequestError):
            if incoming := await (self._post_results(request) if self._incoming else self._open_stream(request)):
                while event := await anext(incoming, None):
                    yield event
        await self._close_stream()

    async def _open_stream(self, request: Request) -> AsyncIterator[ServerEvent] | None:
        self._steps = StepEncoder()
        body = await asyncio.to_thread(self._steps.encode, self._number, request)
        self._response = await self._server.send("POST", f"{self._path}/turn", self._headers, body, stream=True)
        self._incoming = _parse_events(self._response) if self._response else None
        return self._incoming

    async def _post_results(self, request: Request) -> AsyncIterator[ServerEvent] | None:
        body = await asyncio.to_thread(self._steps.encode, self._number, request)
        return self._incoming if await self._server.send("POST", f"{self._path}/results", self._headers, body) else None

    async def _fetch_missed(self) -> tuple[ServerEvent, ...]:
        headers = self._headers | {"Last-Event-ID": f"{self._number}.{self._seen}"}
        while response := await self._server.send("GET", f"{self._path}/pending", headers):
            if not (pending := _PENDING.decode(response.content)).working:
                return pending.events
            await asyncio.sleep(POLL_SECONDS)
        return ()

    async def _close_stream(self) -> None:
        response, self._response, self._incoming = self._response, None, None
        if response:
            await response.aclose()


async def _parse_events(response: httpx.Response) -> AsyncIterator[ServerEvent]:
    splitter = EventSplitter()
    async for chunk in response.aiter_bytes():
        for data in splitter.feed(chunk):
            yield _EVENT.decode(data)
