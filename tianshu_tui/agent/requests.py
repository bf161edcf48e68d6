"""The way of every request of a session: the frozen prefix and the budget before it, the accounts after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tianshu_tui.agent.budget import Budget
from tianshu_tui.agent.cache_watch import CacheWatch
from tianshu_tui.agent.journal import Journal
from tianshu_tui.prompt.compaction import size
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.tokens import estimate
from tianshu_tui.protocol.entries import Message, ModelChosen, Prefix, Reply, Spent
from tianshu_tui.protocol.seams import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import Models


@dataclass(slots=True)
class Requests:
    journal: Journal
    conversation: Conversation
    models: Models
    budget: Budget
    cache_watch: CacheWatch
    cache_key: str  # Some providers route by it, so whoever shares a prefix must share this too.
    freeze: Callable[[], Prefix]
    first_choice: ModelChosen  # Logged with the first request, so that a session that is never used leaves no file.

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
        """Frozen anew only when the cache is lost anyway."""
        if self.conversation.choice is None:
            self.journal.record(self.first_choice)
        if (prefix := self.conversation.prefix) is None or self.conversation.cache_is_lost:
            self.journal.record(prefix := self.freeze())
        return prefix

    async def admitted(self, messages: Sequence[Message], *, extends_last: bool = True) -> Request:
        prefix = self.prefix()
        tokens = self.conversation.tokens if extends_last else estimate(prefix) + size(messages)
        await self.budget.admit(self.model, tokens, extends_last=extends_last and self.conversation.prefix_was_sent)
        return Request(prefix, messages, self.cache_key, self.choice.effort, self.choice.model)

    def settle(self, request: Request, answer: Reply | Spent) -> None:
        purpose = answer.purpose if isinstance(answer, Spent) else "step"
        miss = self.cache_watch.review(request, answer.usage, purpose)
        self.journal.record(answer, *([miss] if miss else []))
