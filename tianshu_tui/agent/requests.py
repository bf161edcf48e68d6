"""Sends a session's model requests: adds the frozen prefix, checks the budget, and logs what each one cost."""

import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from msgspec import Struct, field
from msgspec.structs import replace

from tianshu_tui.agent.budget import Budget
from tianshu_tui.agent.cache_monitor import CacheMonitor
from tianshu_tui.agent.journal import Journal
from tianshu_tui.prompt.compaction import total_tokens
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.tokens import estimate_tokens, tokens_in
from tianshu_tui.protocol.entries import Message, ModelChosen, Prefix, Reply, Spent, Usage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import Announced, TextStreamed, ThinkingStreamed
from tianshu_tui.protocol.interfaces import Request, StreamPart
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import Models


class Requests(Struct):
    journal: Journal
    conversation: Conversation
    models: Models
    budget: Budget
    cache_monitor: CacheMonitor
    cache_key: str  # Some providers route by it, so whoever shares a prefix must share this too.
    freeze: Callable[[], Prefix]
    first_choice: ModelChosen  # Logged with the first request, so that a session that is never used leaves no file.
    fallback_model: str | None = None
    _expected: Usage = field(default_factory=Usage)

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
        prefix = self.prefix()
        tokens = self.conversation.tokens if extends_last else estimate_tokens(prefix) + total_tokens(messages)
        warm = extends_last and self.conversation.prefix_was_sent
        self._expected = self.budget.forecast(self.model, tokens, extends_last=warm)
        await self.budget.admit(self.model, self._expected)
        return Request(prefix, messages, self.cache_key, self.choice.effort, self.choice.model)

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        """Providers bill an answer that is cut off, so it is counted, and a retry must pass the budget again."""
        streamed: list[str] = []
        try:
            async with aclosing(self.models.stream(request)) as parts:
                async for part in parts:
                    if isinstance(part, TextStreamed | ThinkingStreamed):
                        streamed.append(part.text)
                    elif isinstance(part, Reply):
                        streamed.clear()
                    elif part.had_begun:
                        self._record_cut_reply(streamed)
                        await self.budget.admit(self.model, self._expected)
                    yield part
        finally:
            if streamed:
                self._record_cut_reply(streamed)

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
        miss = self.cache_monitor.review(request, answer.usage, purpose)
        self.journal.record(answer, *([miss] if miss else []))

    def _record_cut_reply(self, streamed: list[str]) -> None:
        usage = replace(self._expected, output_tokens=tokens_in("".join(streamed)))
        streamed.clear()
        usage = replace(usage, cost_usd=self.model.cost(usage, time.time()))
        self.journal.record(Spent("cut short", self.choice.model, usage))
