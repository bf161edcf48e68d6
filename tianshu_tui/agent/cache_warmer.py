"""Keeps a provider's cache alive through a pause, by sending the last step's request again for a few tokens."""

import asyncio
import time
from contextlib import aclosing, suppress

from msgspec import Struct
from msgspec.structs import replace

from tianshu_tui.agent.budget import Budget
from tianshu_tui.agent.cache_monitor import CacheMonitor
from tianshu_tui.agent.journal import Journal
from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.cache_misses import TOLERATED_TOKENS
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Reply, Spent, Usage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import Models
from tianshu_tui.session.ledger import WARMING

# In real sessions, the share of pauses that ended within the time that a first, second and third request bought.
CHANCES_OF_RETURN = (0.43, 0.32, 0.25)
LEAD_SHARE, MAX_LEAD_SECONDS = 0.2, 30  # How long before the cache's end the request is sent.


class _AnsweredStep(Value):
    request: Request
    length: int  # Of its messages, whose list has grown since.
    tokens: int


class CacheWarmer(Struct):
    journal: Journal
    conversation: Conversation
    models: Models
    budget: Budget
    cache_monitor: CacheMonitor
    enabled: bool
    used_at: float  # No request has reached the cache since then.
    _renewed_at: float = 0.0  # A cache's lifetime counts from the start of the last request that reached it.
    _step: _AnsweredStep | None = None
    _task: asyncio.Task[None] | None = None

    def has_expired(self, model: Model) -> bool:
        """True only if the cache is known to be gone."""
        return model.cache_lifetime is not None and time.time() - self.used_at > model.cache_lifetime

    def note_step(self, request: Request, usage: Usage) -> None:
        is_cached = not usage.estimated and usage.input_tokens > TOLERATED_TOKENS
        self._step = _AnsweredStep(request, len(request.messages), usage.input_tokens) if is_cached else None

    def begin_pause(self, renewed_at: float | None) -> None:
        """Called when a request ends, with the time at which it was sent if the provider began to answer it."""
        self.used_at, self._renewed_at = time.time(), renewed_at or self._renewed_at
        if self.enabled and self._step and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._keep_warm(self._step))

    async def stop(self) -> None:
        await cancel_and_wait(self._task)

    async def _keep_warm(self, step: _AnsweredStep) -> None:
        model = self.models[step.request.model]
        if (lifetime := model.cache_lifetime) is None or model.endpoint.is_plan:
            return
        for chance in CHANCES_OF_RETURN:
            ends_at = self._renewed_at + lifetime
            await asyncio.sleep(ends_at - min(lifetime * LEAD_SHARE, MAX_LEAD_SECONDS) - time.time())
            # A machine that was asleep wakes too late, and the request would pay for a whole new cache.
            if time.time() >= ends_at or not self._will_be_extended(step) or not _pays(model, step.tokens, chance):
                return
            if not await self._renew(model, step):
                return

    def _will_be_extended(self, step: _AnsweredStep) -> bool:
        """A compaction starts a new list of messages, and another model or effort has a cache of its own."""
        request, choice = step.request, self.conversation.choice
        if choice is None or (choice.model, choice.effort) != (request.model, request.effort):
            return False
        return self.conversation.messages is request.messages

    async def _renew(self, model: Model, step: _AnsweredStep) -> bool:
        """Returns whether the cache was hit. A failure is not reported, since the next step will meet it too."""
        forecast = self.budget.forecast(model, step.tokens, step.tokens)
        most = forecast.most_usd(model.least_max_tokens)
        if self.budget.free < most + forecast.least_usd:  # The next step must still be paid for.
            return False
        messages = step.request.messages[: step.length]
        request = replace(step.request, messages=messages, max_tokens=model.least_max_tokens)
        sent_at = self.used_at = time.time()
        self.budget.hold(request.session_id, most)
        try:
            usage = await self._send(request)
        except asyncio.CancelledError:
            hit = Usage(step.tokens, step.tokens, estimated=True)
            self.journal.record(Spent(WARMING, model.name, replace(hit, cost_usd=model.cost(hit, sent_at))))
            raise
        finally:
            self.budget.release(request.session_id)
        if usage is None:
            return False
        self._renewed_at, self.used_at = sent_at, time.time()
        miss = self.cache_monitor.review(request, usage, WARMING)
        self.journal.record(Spent(WARMING, model.name, usage), *([miss] if miss else []))
        return usage.cached_tokens >= step.tokens - TOLERATED_TOKENS

    async def _send(self, request: Request) -> Usage | None:
        with suppress(TianshuError):
            async with aclosing(self.models.stream(request)) as parts:
                async for part in parts:
                    if isinstance(part, Reply):
                        return part.usage
                    if isinstance(part, RetryScheduled):
                        break
        return None


def _pays(model: Model, tokens: int, chance: float) -> bool:
    now = time.time()
    saving = model.cost(Usage(tokens, written_tokens=tokens), now) - model.cost(Usage(tokens, tokens), now)
    return chance * saving > model.cost(Usage(tokens, tokens, output_tokens=model.least_max_tokens), now)
