"""A turn on the server: `run_turn`, with a mailbox for its host. The real host is at the mailbox's far end."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial

from msgspec.json import decode
from msgspec.structs import replace
from sqlalchemy import Connection as Transaction

from tianshu_tui.agent.turn import run_turn
from tianshu_tui.base.cancellation import first_of
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.prompt.misses import shared_segments
from tianshu_tui.prompt.tokens import estimate, tokens_in
from tianshu_tui.protocol.entries import Image, Reply, ToolCall, Usage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.remote import ServerEvent, Step, StepEnded, StepFailed
from tianshu_tui.protocol.seams import Part, Request
from tianshu_tui.providers.connect import Connection
from tianshu_tui.providers.images import Picture
from tianshu_tui.providers.models import Models
from tianshu_tui.server import ledger, mailbox
from tianshu_tui.server.bells import rung
from tianshu_tui.server.database import Database
from tianshu_tui.server.guard import MAX_API_BYTES
from tianshu_tui.server.mailbox import LEASE_SECONDS, Box
from tianshu_tui.server.offer import Providers, for_members, typed
from tianshu_tui.server.reserves import Reserve


class HostedTurn:
    """Both the host and, so that it can refuse a request, the provider."""

    def __init__(
        self, box: Box, first: Step, database: Database, providers: Providers, reserve: Reserve, credits_url: str
    ) -> None:
        assert first.prefix
        self.account_id = box.account_id
        self.holder = secrets.token_hex(16)
        self.bell = asyncio.Event()  # Rung when the mailbox has changed.
        self._box = box
        self._database = database
        self._offered = providers.names
        self._credits_url = credits_url
        self._models = Models(providers.catalog, providers.credentials, partial(Connection, load=self._picture), "USD")
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._steps.put_nowait(first)
        self._number = 0
        self._request = Request(first.prefix, [], box.session_id)
        self._sizes: list[int] = []  # Of its messages, in tokens.
        self._pictures: dict[str, tuple[str, str]] = {}
        self._fingerprint: list[tuple[str, int]] = []
        self._reserve = reserve
        self._reservation = AsyncExitStack()  # Of the request that has yet to be charged.
        self._events: list[bytes] = []  # Of this step.
        self._heard: list[str] = []
        self._is_asking = False  # The provider has the request, and has not refused it.
        self._reply: Reply | None = None
        self._unsent: list[bytes] = []
        self._has_news = asyncio.Event()
        self._is_over = False

    async def live(self, deadline: float) -> None:
        """A replica that shuts down charges nothing for a step under way, since the terminal will post it again."""
        usage = None
        try:
            await first_of(run_turn(self, self), self._collect(), asyncio.sleep(deadline - time.time()))
            usage = self._reply.usage if self._reply else self._cut_short()
        finally:
            try:
                await self._database.run(self._release, usage)
            finally:
                await self._reservation.aclose()
                self._is_over = True
                self._has_news.set()
                await self._models.aclose()

    async def feed(self) -> AsyncGenerator[bytes, None]:
        """Server-sent events. The turn goes on whether or not anyone reads them."""
        while self._unsent or not self._is_over:
            await self._has_news.wait()
            self._has_news.clear()
            unsent, self._unsent = self._unsent, []
            yield b"".join(unsent)

    async def next_request(self) -> Request:
        step, last = await self._steps.get(), self._request
        self._number, self._events, self._unsent = step.number, [], []
        self._pictures = (self._pictures if step.kept else {}) | step.pictures
        messages = [*last.messages[: step.kept], *step.messages]
        self._request = Request(step.prefix or last.prefix, messages, last.session_id, step.effort, step.model)
        self._sizes[step.kept :] = map(estimate, step.messages)
        return self._request

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        if request.model not in self._offered:
            raise ProviderError("rejected", "The server does not offer that model. Choose another with /model.")
        await self._reservation.enter_async_context(self._reserve.holding(self._worst_cost(), self._credits_url))
        self._is_asking = True
        try:
            async with aclosing(self._models.stream(request)) as parts:
                async for part in parts:
                    yield part
        except ProviderError as error:
            raise ProviderError(error.fault, for_members(error, self._models[request.model])) from None

    def receive(self, part: Part) -> None:
        if isinstance(part, Reply):
            self._reply = part
            return
        self._is_asking = not isinstance(part, RetryScheduled)
        if isinstance(part, RetryScheduled):
            self._heard.clear()
        else:
            self._heard.append(part.text)
        self._send(dumps(part))

    async def run(self, calls: Sequence[ToolCall]) -> None:
        assert self._reply
        last, self._fingerprint = self._fingerprint, self._models.line(self._request.model).fingerprint()
        kept = shared_segments(last, self._fingerprint)
        ended = StepEnded(kept, tuple(self._fingerprint[kept:]))
        await self._end_step(self._reply.usage, replace(self._reply, calls=()), *map(typed, calls), ended)

    async def recover(self, error: ProviderError) -> None:
        await self._end_step(None, StepFailed(error.fault, str(error)))

    async def _end_step(self, usage: Usage | None, *events: ServerEvent) -> None:
        """The terminal hears of a reply only once it is charged and in the mailbox, so it is never asked for again."""
        closing = list(map(dumps, events))
        self._heard.clear()
        self._is_asking = False
        is_held = await self._database.run(self._deliver, b"\n".join([*self._events, *closing]), usage)
        await self._reservation.aclose()
        if is_held:
            for event in closing:
                self._send(event)
        else:
            self.bell.set()
        self._reply = None

    def _deliver(self, db: Transaction, letter: bytes, usage: Usage | None) -> bool:
        if is_held := mailbox.deliver(db, self._box, self.holder, letter):
            self._charge(db, usage)
        return is_held

    def _release(self, db: Transaction, usage: Usage | None) -> None:
        if mailbox.release(db, self._box, self.holder):
            self._charge(db, usage)

    def _charge(self, db: Transaction, usage: Usage | None) -> None:
        if usage:
            ledger.charge(db, self._box.account_id, f"{self.holder}.{self._number}", self._request.model, usage)

    def _worst_cost(self) -> float:
        """With nothing cached, and the longest reply."""
        model, tokens = self._models[self._request.model], estimate(self._request.prefix) + sum(self._sizes)
        return model.cost(Usage(tokens, written_tokens=tokens, output_tokens=model.max_tokens), time.time())

    def _cut_short(self) -> Usage | None:
        """The provider bills an answer that was stopped, but reports nothing. What it has seen counts as cached."""
        if not self._is_asking:
            return None
        request = self._request
        sizes = [estimate(request.prefix), *self._sizes]
        answered = max((at + 1 for at, said in enumerate(request.messages) if isinstance(said, Reply)), default=0)
        usage = Usage(sum(sizes), sum(sizes[:answered]), output_tokens=tokens_in("".join(self._heard)), estimated=True)
        return replace(usage, cost_usd=self._models[request.model].cost(usage, time.time()))

    async def _collect(self) -> None:
        added = 0
        while True:
            await rung(self.bell, LEASE_SECONDS / 4)
            if (letter := await self._database.run(mailbox.collect, self._box, self.holder)) is None:
                return
            if letter:
                step = decode(letter, type=Step)
                added = len(letter) + (added if step.kept else 0)
                if added > MAX_API_BYTES:
                    return  # The terminal posts the whole, which is refused as too large, and compacts.
                self._steps.put_nowait(step)

    def _send(self, event: bytes) -> None:
        self._events.append(event)
        self._unsent.append(b"id: %d.%d\ndata: %s\n\n" % (self._number, len(self._events), event))
        self._has_news.set()

    def _picture(self, image: Image) -> Picture | None:
        """A client's path is only ever a name for what it has sent."""
        return Picture(*sent) if (sent := self._pictures.get(image.path)) else None
