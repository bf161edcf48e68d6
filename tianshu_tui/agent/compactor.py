"""Decides when to compact the history, and how far. Compaction is the one planned loss of the cache."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.agent.observers import Observers
from tianshu_tui.agent.requests import Requests
from tianshu_tui.config.settings import CompactSettings
from tianshu_tui.prompt.compaction import SUMMARY_TOPIC, HistoryShrinker, message_key, total_tokens
from tianshu_tui.prompt.conversation import without_signed_reasoning
from tianshu_tui.prompt.old_output import moved_to_file, old_outputs
from tianshu_tui.prompt.pinned_context import PinnedContext
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import Compacted, CompactionMethod, Message, Notice, Reply, Spent, ToolResult
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import Announced, RetryScheduled

DEFAULT_SHARE_OF_WINDOW = 0.8
DEFAULT_THRESHOLD = 200_000
LEAST_GAIN_TOKENS = 500
SUMMARY_ATTEMPTS = 3
SHORTEST_SUMMARY_WITH_CALLS = 200  # Characters. Less is the model announcing the call, not a summary.
SUMMARY_REQUEST = """\
The context is about to be compacted. Call no tool. Write the summary from which you will carry on; the user's \
messages, the todo list and the latest steps are kept beside it. In at most {words} words, give:
1. The goal, and every instruction or preference of the user's that still holds.
2. What is done, with paths, and what was checked and how it came out.
3. What you learned that was costly to find: causes, decisions and their reasons, dead ends, exact names and errors. \
Put each that later sessions will need on a line of its own, as "Fact: ...", naming its files.
4. What is under way, and the next step."""


class CompactionFailed(TianshuError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Compaction failed, so the history stays as it was. {cause}")


class Compactor:
    def __init__(
        self,
        settings: CompactSettings,
        requests: Requests,
        pinned: PinnedContext,
        observers: Observers,
        artifacts: Path,
    ) -> None:
        self._artifacts = artifacts
        self._observers = observers
        self._settings = settings
        self._requests = requests
        self._conversation = requests.conversation
        self.pinned = pinned
        self._not_below = 0  # After a compaction that gained little or failed, the next waits for this many tokens.
        self._overflowed_at: dict[str, int] = {}  # For a model whose window is smaller than its settings say.

    @property
    def threshold(self) -> int:
        window = self._window
        wanted = self._settings.auto_threshold or min(int(window * DEFAULT_SHARE_OF_WINDOW), DEFAULT_THRESHOLD)
        return min(wanted, max(window - self._requests.model.max_tokens, window // 2))

    @property
    def is_due(self) -> bool:
        floor = max(self.threshold, min(self._not_below, self._window))
        return self._settings.enabled and self._conversation.tokens > floor and self._has_history

    async def at_threshold(self) -> None:
        """A failure ends the turn only if the next request cannot fit."""
        try:
            await self._shrink(self.threshold)
        except CompactionFailed as failure:
            if self._conversation.tokens > self._window:
                raise
            self._warn(str(failure))
        self._not_below = self._conversation.tokens + self.threshold // 8

    async def after_cache_expiry(self) -> bool:
        """The whole history is about to be paid for again, so old output is dropped first. Returns whether it was."""
        requests, messages = self._requests, self._conversation.messages
        if not (self._settings.enabled and requests.warmer.has_expired(requests.model)):
            return False
        old = old_outputs(messages, self.pinned.pins)
        if total_tokens(old.values()) <= max(LEAST_GAIN_TOKENS, self._conversation.tokens // 10):
            return False
        try:
            moved = await asyncio.to_thread(lambda: {at: moved_to_file(it, self._artifacts) for at, it in old.items()})
        except OSError:
            return False  # What cannot be saved stays in the history, which only costs more.
        async with self._observed("auto", ""):
            kept = [moved.get(index, message) for index, message in enumerate(self._conversation.messages)]
            self._commit("dropped stale output", kept, cache_expired=True)
        return True

    async def after_overflow(self, attempt: int) -> bool:
        """Compacts after the provider refused a request as too long. Returns False if nothing can be removed."""
        if not (self._settings.enabled and self._has_history):
            return False
        model, tokens = self._requests.model, self._conversation.tokens
        if tokens < self.threshold:
            self._warn(f"{model.name} overflowed at about {tokens:,} tokens. Set its contextWindow in the config.")
            self._overflowed_at[model.name] = tokens
        return await self._shrink(min(self.threshold, tokens) // attempt, overflowed=True)

    async def on_request(self, focus: str) -> None:
        if not self._has_history:
            raise TianshuError("There is nothing to compact yet.")
        try:
            async with self._observed("manual", focus) as focus:
                await self._summarize(self._shrinker(self.threshold), recent_tokens=0, overflowed=False, focus=focus)
        finally:
            self._requests.models.end_turn()

    def _observed(self, trigger: str, focus: str) -> AbstractAsyncContextManager[str]:
        around = self._observers.around_compaction
        return around(trigger, focus) if around else nullcontext(focus)

    @property
    def _window(self) -> int:
        model = self._requests.model
        return self._overflowed_at.get(model.name, model.context_window)

    @property
    def _has_history(self) -> bool:
        return sum(not isinstance(message, Notice) for message in self._conversation.messages) > 1

    async def _shrink(self, limit: int, overflowed: bool = False) -> bool:
        """Uses the mildest method that frees enough. Does nothing if the gain is not worth losing the cache."""
        shrinker, messages, notes = self._shrinker(limit), self._conversation.messages, self.pinned.notices()
        trimmed = shrinker.without_stale_output([*messages, *notes])
        collapsed = shrinker.with_finished_work_collapsed(trimmed)
        irreducible = shrinker.summarized(messages, notes, shrinker.room // 4)

        def gains(before: Sequence[Message], after: Sequence[Message]) -> bool:
            return total_tokens(before) - total_tokens(after) > max(LEAST_GAIN_TOKENS, total_tokens(before) // 10)

        needs_summary = total_tokens(collapsed) > shrinker.room and gains(collapsed, irreducible)
        trimming_is_enough = total_tokens(trimmed) <= shrinker.room and gains(messages, trimmed)
        if not (needs_summary or trimming_is_enough or gains(messages, collapsed)):
            return False
        async with self._observed("auto", "") as focus:
            if needs_summary:
                await self._summarize(shrinker, shrinker.room // 4, overflowed, focus)
            elif trimming_is_enough:
                self._commit("dropped stale output", trimmed)
            else:
                self._commit("collapsed finished work", collapsed)
        return True

    def _shrinker(self, limit: int) -> HistoryShrinker:
        """Aims at half of `limit`, so that the next compaction is far away."""
        room, pins = self._room_within(limit // 2), self.pinned.pins
        pinned = (message for message in self._conversation.messages if message_key(message) in pins)
        if pins and total_tokens(pinned) > limit // 2:
            self._warn("The pinned items no longer fit this model's window, so they are compacted too.")
            pins = set()
        return HistoryShrinker(room, pins, self.pinned.under_way)

    def _room_within(self, tokens: int) -> int:
        """The room for the history in our own token estimates, which may be lower than the provider's counts."""
        prefix = estimate_tokens(self._requests.prefix())
        density = max(1.0, self._conversation.tokens / (prefix + total_tokens(self._conversation.messages)))
        return max(int(tokens / density) - prefix, tokens // 4)

    async def _summarize(self, shrinker: HistoryShrinker, recent_tokens: int, overflowed: bool, focus: str) -> None:
        self._requests.journal.emit(Announced("Summarizing the conversation…"))
        request = SUMMARY_REQUEST.format(words=min(1200, max(150, shrinker.room // 8)))
        summary = await self._summary(Notice("turn", request + (focus and f"\nFocus on: {focus}")), overflowed)
        notes = [Notice(SUMMARY_TOPIC, f"Your summary of the earlier conversation:\n{summary}")]
        notes += self.pinned.notices()
        self._commit("summarized", shrinker.summarized(self._conversation.messages, notes, recent_tokens), summary)

    async def _summary(self, question: Notice, overflowed: bool) -> str:
        cause = "The model did not write a summary. /compact tries again."
        history, limit = self._conversation.messages, self._conversation.tokens
        for _ in range(SUMMARY_ATTEMPTS):
            if overflowed or limit > self._window:
                limit = min(limit, self._window) * 2 // 3
                history = without_signed_reasoning(HistoryShrinker(self._room_within(limit)).forced_to_fit(history))
            try:
                reply = await self._ask([*history, question], extends_last=history is self._conversation.messages)
            except ProviderError as error:
                if error.fault == "balance":
                    raise
                cause, overflowed = str(error), error.fault == "overflow"
                if overflowed or self._requests.fall_back(error):
                    continue
                break
            too_short = SHORTEST_SUMMARY_WITH_CALLS if reply.calls else 0
            if reply.stop == "complete" and len(reply.text.strip()) > too_short:
                return reply.text.strip()
            if not reply.calls:
                break
        raise CompactionFailed(cause)

    async def _ask(self, messages: list[Message], extends_last: bool) -> Reply:
        requests, reply = self._requests, Reply()
        request = await requests.prepare(messages, extends_last=extends_last)
        async with aclosing(requests.stream(request)) as parts:
            async for part in parts:
                if isinstance(part, RetryScheduled):
                    requests.journal.emit(part)
                elif isinstance(part, Reply):
                    reply = part
        requests.record_answer(request, Spent("summary", reply.model, reply.usage))
        return reply

    def _commit(
        self, method: CompactionMethod, messages: Sequence[Message], summary: str = "", cache_expired: bool = False
    ) -> None:
        before = self._conversation.tokens
        lean = [replace(message, diff="") if isinstance(message, ToolResult) else message for message in messages]
        after = estimate_tokens(self._requests.prefix()) + total_tokens(lean)
        kept = tuple(without_signed_reasoning(lean))
        self._requests.journal.record(Compacted(method, before, after, summary, kept, cache_expired))

    def _warn(self, text: str) -> None:
        self._requests.journal.emit(Announced(text, "warning"))
