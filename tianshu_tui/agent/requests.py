"""Sends a session's model requests: adds the frozen prefix, checks the budget, and logs what each one cost."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from msgspec import Struct
from msgspec.structs import replace

from tianshu_tui.agent.budget import Budget, Forecast
from tianshu_tui.agent.cache_monitor import CacheMonitor
from tianshu_tui.agent.cache_warmer import CacheWarmer
from tianshu_tui.agent.journal import Journal
from tianshu_tui.prompt.compaction import total_tokens
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.tokens import estimate_tokens, tokens_in
from tianshu_tui.protocol.entries import Message, ModelChosen, Prefix, Reply, Spent, Usage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import Announced, RetryScheduled, TextStreamed, ThinkingStreamed
from tianshu_tui.protocol.interfaces import Request, StreamPart
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import Models


class Requests(Struct):
    journal: Journal
    conversation: Conversation
    models: Models
    budget: Budget
    cache_monitor: CacheMonitor
    warmer: CacheWarmer
    cache_key: str  # Some providers route by it, so whoever shares a prefix must share this too.
    freeze: Callable[[], Prefix]
    first_choice: ModelChosen  # Logged with the first request, so that a session that is never used leaves no file.
    fallback_model: str | None = None
    _forecast: Forecast | None = None  # For the request that was prepared last.
    _cut_at: int = 0  # The length at which the budget's limit cut the last reply, if it did.

    @property
    def choice(self) -> ModelChosen:
        return self.conversation.choice or self.first_choice

    @property
    def model(self) -> Model:
        return self.models[self.choice.model]

    def choose(self, choice: ModelChosen) -> None:
        if self.conversation.choice is None:
            self.first_choice = choice
        elif choice != self.conversation.choice:
            self.journal.record(choice)

    def prefix(self) -> Prefix:
        """Returns the frozen prefix. It is built again only when the cache is lost anyway."""
        if self.conversation.choice is None:
            self.journal.record(self.first_choice)
        if (prefix := self.conversation.prefix) is None or self.conversation.cache_is_lost:
            self.journal.record(prefix := self.freeze())
        return prefix

    async def prepare(self, messages: Sequence[Message], *, extends_last: bool = True) -> Request:
        await self.warmer.stop()
        prefix, conversation = self.prefix(), self.conversation
        if extends_last:
            tokens = conversation.tokens + total_tokens(messages[len(conversation.messages) :])
        else:
            tokens = estimate_tokens(prefix) + total_tokens(messages)
        forecast = self.budget.forecast(self.model, tokens, conversation.counted_tokens if extends_last else 0)
        # A reply that the budget cut short would only be cut again, unless there is more room for it.
        self._forecast, self._cut_at = forecast.needing(2 * self._cut_at), 0
        limit = self._forecast.max_tokens_within(await self.budget.admit(self._forecast))
        return Request(prefix, messages, self.cache_key, self.choice.effort, self.choice.model, limit)

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        """Sends the request that was prepared last. A retry after a billed answer must pass the budget again."""
        forecast = self._forecast
        assert forecast
        for _ in range(self.model.endpoint.retries + 1):
            async with aclosing(self._counted_stream(request, forecast)) as parts:
                async for part in parts:
                    limit = request.max_tokens
                    if isinstance(part, RetryScheduled) and part.had_begun:
                        limit = forecast.max_tokens_within(await self.budget.admit(forecast))
                    yield part
                    if limit != request.max_tokens:
                        break
                else:
                    return
            # The connection's own retry would send the old limit, which is no longer paid for.
            assert isinstance(part, RetryScheduled)
            request, reason = replace(request, max_tokens=limit), part.reason
            self.models.end_turn()
            await asyncio.sleep(part.seconds)
        raise ProviderError("unavailable", reason)

    async def _counted_stream(self, request: Request, forecast: Forecast) -> AsyncGenerator[StreamPart, None]:
        """Providers bill an answer that is cut off, so it is counted by estimate."""
        spender, most = object(), forecast.most_usd(request.max_tokens)
        streamed: list[str] = []
        sent_at, has_begun = time.time(), False
        try:
            self.budget.hold(spender, most)
            async with aclosing(self.models.stream(request)) as parts:
                async for part in parts:
                    has_begun = has_begun or not isinstance(part, RetryScheduled)
                    if isinstance(part, TextStreamed | ThinkingStreamed):
                        streamed.append(part.text)
                    elif isinstance(part, Reply):
                        streamed.clear()
                        if part.stop == "output_limit":
                            self._cut_at = min(request.max_tokens or 0, part.usage.output_tokens)
                    elif isinstance(part, RetryScheduled) and part.had_begun:
                        self._record_cut_reply(forecast.likely, streamed)
                        self.budget.release(spender)
                    yield part
                    self.budget.hold(spender, most)
        finally:
            if streamed:
                self._record_cut_reply(forecast.likely, streamed)
            self.budget.release(spender)
            self.warmer.begin_pause(sent_at if has_begun else None)

    def fall_back(self, error: ProviderError) -> bool:
        """Switches to the fallback model, if there is one and the error says that this one is down."""
        if self.fallback_model is None or error.fault not in ("unavailable", "rate_limit"):
            return False
        failed, fallback = self.choice.model, self.models.choose(self.fallback_model)
        if fallback.model == failed or not self.models.has_key(self.models[fallback.model]):
            return False
        self.journal.emit(Announced(f"{error}\n{fallback.model} takes over; `/model {failed}` goes back.", "warning"))
        self.choose(fallback)
        return True

    def record_answer(self, request: Request, answer: Reply | Spent) -> None:
        purpose = answer.purpose if isinstance(answer, Spent) else "step"
        if isinstance(answer, Reply):
            self.warmer.note_step(request, answer.usage)
        miss = self.cache_monitor.review(request, answer.usage, purpose)
        self.journal.record(answer, *([miss] if miss else []))

    def _record_cut_reply(self, likely: Usage, streamed: list[str]) -> None:
        usage = replace(likely, output_tokens=tokens_in("".join(streamed)))
        streamed.clear()
        usage = replace(usage, cost_usd=self.model.cost(usage, time.time()))
        self.journal.record(Spent("cut short", self.choice.model, usage))
