"""Runs a turn on the server. The terminal runs the tool calls, and sends their results through the mailbox."""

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
from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.prompt.cache_misses import common_prefix_length
from tianshu_tui.prompt.tokens import estimate_tokens, tokens_in
from tianshu_tui.protocol.entries import Image, Reply, ToolCall, Usage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import FileStreamed, RetryScheduled
from tianshu_tui.protocol.interfaces import Request, StreamPart
from tianshu_tui.protocol.remote import ServerEvent, Step, StepEnded, StepFailed
from tianshu_tui.providers.connect import ProviderConnection
from tianshu_tui.providers.images import Picture
from tianshu_tui.providers.models import Models
from tianshu_tui.server import ledger, mailbox, tokens
from tianshu_tui.server.database import Database
from tianshu_tui.server.guard import MAX_API_BYTES
from tianshu_tui.server.mailbox import LEASE_SECONDS, MailboxKey
from tianshu_tui.server.notifications import wait_for_wakeup
from tianshu_tui.server.offered_models import OfferedModels, error_for_members, event_for_call
from tianshu_tui.server.reservations import CreditReservations
from tianshu_tui.server.tasks import records


class HostedTurn:
    """Acts as the host of `run_turn`, and also as its provider, so that it can refuse a model request."""

    def __init__(
        self,
        box: MailboxKey,
        token: tokens.Token,
        first: Step,
        database: Database,
        offered: OfferedModels,
        reservations: CreditReservations,
        credits_url: str,
    ) -> None:
        assert first.prefix
        self.account_id = box.account_id
        self.holder = secrets.token_hex(16)
        self.wakeup = asyncio.Event()  # Set when the mailbox has changed.
        self._box = box
        self._token = token
        self._database = database
        self._model_names = offered.names
        self._credits_url = credits_url
        connect = partial(ProviderConnection, load=self._picture)
        self._models = Models(offered.catalog, offered.credentials, connect, "USD")
        self._steps: asyncio.Queue[Step] = asyncio.Queue()
        self._steps.put_nowait(first)
        self._step_number = 0
        self._request = Request(first.prefix, [], box.session_id)
        self._message_tokens: list[int] = []  # The estimated tokens of each message.
        self._pictures: dict[str, tuple[str, str]] = {}
        self._fingerprint: list[tuple[str, int]] = []
        self._reservations = reservations
        self._reservation = AsyncExitStack()  # Credit held for the request that is not charged yet.
        self._events: list[bytes] = []  # The current step's events.
        self._streamed: list[str] = []
        self._is_in_flight = False  # Whether the provider is working on a request.
        self._reply: Reply | None = None
        self._unsent: list[bytes] = []
        self._has_unsent = asyncio.Event()
        self._is_over = False

    async def run_to_end(self) -> None:
        """Runs the turn. A step cut off by a shutdown is not charged, since the terminal will post it again."""
        usage = None
        try:
            await run_until_first_ends(run_turn(self, self), self._poll_mailbox())
            usage = self._reply.usage if self._reply else self._estimate_usage()
        finally:
            try:
                await self._database.run(self._release, usage)
            finally:
                await self._reservation.aclose()
                self._is_over = True
                self._has_unsent.set()
                await self._models.aclose()

    async def event_stream(self) -> AsyncGenerator[bytes, None]:
        """Yields server-sent events. The turn continues whether or not anyone reads them."""
        while self._unsent or not self._is_over:
            await self._has_unsent.wait()
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, []
            yield b"".join(unsent)

    async def next_request(self) -> Request:
        step, last = await self._steps.get(), self._request
        self._step_number, self._events, self._unsent = step.number, [], []
        self._pictures = (self._pictures if step.kept else {}) | step.pictures
        messages = [*last.messages[: step.kept], *step.messages]
        prefix = step.prefix or last.prefix
        self._request = Request(prefix, messages, last.session_id, step.effort, step.model, step.max_tokens)
        self._message_tokens[step.kept :] = map(estimate_tokens, step.messages)
        return self._request

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        if request.model not in self._model_names:
            raise ProviderError("rejected", "The server does not offer that model. Choose another with /model.")
        await self._reservation.enter_async_context(self._reservations.reserve(self._max_cost(), self._credits_url))
        self._is_in_flight = True
        try:
            async with aclosing(self._models.stream(request)) as parts:
                async for part in parts:
                    yield part
        except ProviderError as error:
            raise ProviderError(error.fault, error_for_members(error, self._models[request.model])) from None

    def receive(self, part: StreamPart) -> None:
        if isinstance(part, Reply):
            self._reply = part
            return
        if isinstance(part, FileStreamed):  # A terminal of an earlier version could not decode it.
            return
        self._is_in_flight = not isinstance(part, RetryScheduled)
        if isinstance(part, RetryScheduled):
            self._streamed.clear()
        else:
            self._streamed.append(part.text)
        self._send(dumps(part))

    async def run(self, calls: Sequence[ToolCall]) -> None:
        assert self._reply
        last, self._fingerprint = self._fingerprint, self._models.connection(self._request.model).fingerprint()
        kept = common_prefix_length(last, self._fingerprint)
        ended = StepEnded(kept, tuple(self._fingerprint[kept:]))
        await self._end_step(self._reply.usage, replace(self._reply, calls=()), *map(event_for_call, calls), ended)

    async def recover(self, error: ProviderError) -> None:
        await self._end_step(None, StepFailed(error.fault, str(error)))

    async def _end_step(self, usage: Usage | None, *events: ServerEvent) -> None:
        """Charges and stores the reply before sending it, so that the terminal never requests the same reply twice."""
        closing = list(map(dumps, events))
        self._streamed.clear()
        self._is_in_flight = False
        is_held = await self._database.run(self._deliver, b"\n".join([*self._events, *closing]), usage)
        await self._reservation.aclose()
        if is_held:
            for event in closing:
                self._send(event)
        else:
            self.wakeup.set()
        self._reply = None

    def _deliver(self, db: Transaction, payload: bytes, usage: Usage | None) -> bool:
        if is_held := mailbox.deliver(db, self._box, self.holder, payload):
            self._charge(db, usage)
        return is_held and tokens.is_live(db, self._token)

    def _take_step(self, db: Transaction) -> bytes | None:
        """The guard checks the token only as the turn begins, so a revoked one has to be noticed here."""
        payload = mailbox.take_step(db, self._box, self.holder)
        return payload if tokens.is_live(db, self._token) else None

    def _release(self, db: Transaction, usage: Usage | None) -> None:
        if mailbox.release(db, self._box, self.holder):
            self._charge(db, usage)

    def _charge(self, db: Transaction, usage: Usage | None) -> None:
        if usage:
            request_id, task_id = f"{self.holder}.{self._step_number}", records.task_of(self._token)
            ledger.charge(db, self._box.account_id, request_id, self._request.model, usage, task_id)

    def _max_cost(self) -> float:
        """Assumes a cold cache and the longest possible reply."""
        model = self._models[self._request.model]
        prompt = estimate_tokens(self._request.prefix) + sum(self._message_tokens)
        return model.cost(Usage(prompt, written_tokens=prompt, output_tokens=model.max_tokens), time.time())

    def _estimate_usage(self) -> Usage | None:
        """Estimates a stopped reply, which is billed but not reported. Input that was sent before counts as cached."""
        if not self._is_in_flight:
            return None
        request = self._request
        sizes = [estimate_tokens(request.prefix), *self._message_tokens]
        answered = max((n for n, message in enumerate(request.messages, 1) if isinstance(message, Reply)), default=0)
        output = tokens_in("".join(self._streamed))
        usage = Usage(sum(sizes), sum(sizes[:answered]), output_tokens=output, estimated=True)
        return replace(usage, cost_usd=self._models[request.model].cost(usage, time.time()))

    async def _poll_mailbox(self) -> None:
        history_bytes = 0
        while True:
            await wait_for_wakeup(self.wakeup, LEASE_SECONDS / 4)
            if (payload := await self._database.run(self._take_step)) is None:
                return
            if payload:
                step = decode(payload, type=Step)
                history_bytes = len(payload) + (history_bytes if step.kept else 0)
                if history_bytes > MAX_API_BYTES:
                    return  # The terminal then posts the whole history, is refused for its size, and compacts.
                self._steps.put_nowait(step)

    def _send(self, event: bytes) -> None:
        self._events.append(event)
        self._unsent.append(b"id: %d.%d\ndata: %s\n\n" % (self._step_number, len(self._events), event))
        self._has_unsent.set()

    def _picture(self, image: Image) -> Picture | None:
        """Looks only among the images that the client uploaded. Its path is never opened on the server."""
        return Picture(*sent) if (sent := self._pictures.get(image.path)) else None
