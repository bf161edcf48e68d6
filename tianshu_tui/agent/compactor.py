"""The one planned break in the prefix: when to compact, and how far to go."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

from tianshu_tui.agent.requests import Requests
from tianshu_tui.config.settings import CompactSettings
from tianshu_tui.prompt.compaction import SUMMARY_TOPIC, Shrinker, size
from tianshu_tui.prompt.conversation import unsigned
from tianshu_tui.prompt.keepsakes import Keepsakes
from tianshu_tui.prompt.tokens import estimate
from tianshu_tui.protocol.entries import Compacted, CompactionMethod, Message, Notice, Reply, Spent, ToolResult
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import Announced, RetryScheduled

DEFAULT_SHARE_OF_WINDOW = 0.8
DEFAULT_THRESHOLD = 200_000
SUMMARY_ATTEMPTS = 3
SUMMARY_REQUEST = """\
The context is about to be compacted. Call no tool. Write the summary from which you will carry on; the user's \
messages, the todo list and the latest steps are kept beside it. In at most {words} words, give:
1. The goal, and every instruction or preference of the user's that still holds.
2. What is done, with paths, and what was checked and how it came out.
3. What you learned that was costly to find: causes, decisions and their reasons, dead ends, exact names and errors.
4. What is under way, and the next step."""


class CompactionFailed(TianshuError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Compaction failed, so the history stays as it was. {cause}")


class Compactor:
    def __init__(self, settings: CompactSettings, requests: Requests, keepsakes: Keepsakes) -> None:
        self._settings = settings
        self._requests = requests
        self._conversation = requests.conversation
        self._keepsakes = keepsakes
        self._not_below = 0  # Trying again at once, after a compaction that gained little or failed, only costs.

    @property
    def threshold(self) -> int:
        window = self._requests.model.context_window
        wanted = self._settings.auto_threshold or min(int(window * DEFAULT_SHARE_OF_WINDOW), DEFAULT_THRESHOLD)
        return min(wanted, self._capacity)

    @property
    def is_due(self) -> bool:
        floor = min(max(self.threshold, self._not_below), self._capacity)
        return self._settings.enabled and self._conversation.tokens > floor and self._has_history

    async def at_threshold(self) -> None:
        """A failure ends the turn only if the next request cannot fit."""
        try:
            await self._compact(self.threshold, gently=True)
        except CompactionFailed as failure:
            if self._conversation.tokens > self._capacity:
                raise
            self._requests.journal.emit(Announced(str(failure), "warning"))
        self._not_below = self._conversation.tokens + self.threshold // 8

    async def after_overflow(self, attempt: int) -> bool:
        """The provider has just shown that the window is smaller than we think. False if nothing can be done."""
        if not (self._settings.enabled and self._has_history):
            return False
        await self._compact(min(self.threshold, self._conversation.tokens), gently=attempt == 1, overflowed=True)
        return True

    async def on_request(self, focus: str) -> None:
        if not self._has_history:
            raise TianshuError("There is nothing to compact yet.")
        await self._compact(self.threshold, gently=False, focus=focus)

    @property
    def _capacity(self) -> int:
        model = self._requests.model
        return max(model.context_window - model.max_tokens, model.context_window // 2)

    @property
    def _has_history(self) -> bool:
        return sum(not isinstance(message, Notice) for message in self._conversation.messages) > 1

    async def _compact(self, limit: int, *, gently: bool, overflowed: bool = False, focus: str = "") -> None:
        """Aims at half of `limit`, so that the next break is far away."""
        messages, pins = self._conversation.messages, self._keepsakes.pins
        shrinker = Shrinker(self._room_within(limit // 2), pins)
        notes = self._keepsakes.notices()
        if gently:
            trimmed = shrinker.without_stale_output([*messages, *notes])
            if size(trimmed) <= shrinker.room:
                return self._commit("dropped stale output", trimmed)
            collapsed = shrinker.with_finished_work_collapsed(trimmed)
            if size(collapsed) <= shrinker.room:
                return self._commit("collapsed finished work", collapsed)
        too_large = overflowed or self._conversation.tokens > self._requests.model.context_window
        summary = await self._summary(limit, too_large, focus, words=min(1200, max(150, shrinker.room // 8)))
        notes.insert(0, Notice(SUMMARY_TOPIC, f"Your summary of the earlier conversation:\n{summary}"))
        recent_tokens = shrinker.room // 4 if gently else 0
        return self._commit("summarized", shrinker.summarized(messages, notes, recent_tokens), summary)

    def _room_within(self, tokens: int) -> int:
        """For the history, in our estimates, which may be lower than the provider's counts."""
        prefix = estimate(self._requests.prefix())
        density = max(1.0, self._conversation.tokens / (prefix + size(self._conversation.messages)))
        return max(int(tokens / density) - prefix, tokens // 4)

    async def _summary(self, limit: int, too_large: bool, focus: str, words: int) -> str:
        self._requests.journal.emit(Announced("Summarizing the conversation…"))
        question = Notice("turn", SUMMARY_REQUEST.format(words=words) + (focus and f"\nFocus on: {focus}"))
        history = self._conversation.messages
        for _ in range(SUMMARY_ATTEMPTS):
            if too_large:
                limit = limit * 2 // 3
                history = unsigned(Shrinker(self._room_within(limit)).squeezed(history))
            try:
                return await self._ask([*history, question], extends_last=not too_large)
            except ProviderError as error:
                if error.fault != "overflow":
                    raise CompactionFailed(str(error)) from None
                too_large, limit = True, min(limit, self._conversation.tokens)
        raise CompactionFailed("Even a shortened history overflows the model's window. /clear starts anew.")

    async def _ask(self, messages: list[Message], extends_last: bool) -> str:
        requests, reply = self._requests, Reply()
        request = await requests.admitted(messages, extends_last=extends_last)
        async with aclosing(requests.models.stream(request)) as parts:
            async for part in parts:
                if isinstance(part, RetryScheduled):
                    requests.journal.emit(part)
                elif isinstance(part, Reply):
                    reply = part
        requests.settle(request, Spent("summary", reply.model, reply.usage))
        if reply.calls or reply.stop != "complete" or not reply.text.strip():
            raise CompactionFailed("The model did not write a summary. /compact tries again.")
        return reply.text.strip()

    def _commit(self, method: CompactionMethod, messages: Sequence[Message], summary: str = "") -> None:
        before = self._conversation.tokens
        lean = [replace(message, diff="") if isinstance(message, ToolResult) else message for message in messages]
        after = estimate(self._requests.prefix()) + size(lean)
        self._requests.journal.record(Compacted(method, before, after, summary, tuple(unsigned(lean))))
