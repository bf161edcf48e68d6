"""Breaks down what fills the context window, by kind and by message."""

from bisect import insort
from collections import Counter
from typing import assert_never

from tianshu_tui.base.text import shorten_line
from tianshu_tui.prompt.compaction import SUMMARY_TOPIC
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.tokens import estimate_tokens, tokens_in
from tianshu_tui.protocol.entries import Message, Notice, Reply, ToolResult, UserMessage

LARGEST_KEPT = 10
_DESCRIBED_CHARACTERS = 56


class ContextUsage:
    """Estimates each message once. The provider reports only a total, so the estimates are scaled to add up to it."""

    def __init__(self) -> None:
        self._messages: list[Message] | None = None
        self._counted = 0
        self._kinds: Counter[str] = Counter()
        self._largest: list[tuple[int, int]] = []  # Tokens, negated, and the message's number.
        self._scale = 1.0

    def catch_up(self, conversation: Conversation) -> None:
        if conversation.messages is not self._messages:
            self._reset(conversation)
        for number, message in enumerate(conversation.messages[self._counted :], self._counted + 1):
            tokens = estimate_tokens(message)
            self._kinds[_kind_of(message)] += tokens
            insort(self._largest, (-tokens, number))
            del self._largest[LARGEST_KEPT:]
        self._counted = len(conversation.messages)
        self._scale = conversation.tokens / (self._kinds.total() or 1)

    @property
    def kinds(self) -> list[tuple[str, int]]:
        """The tokens of each kind, in the order in which the kinds first appear in a request."""
        return [(kind, scaled) for kind, tokens in self._kinds.items() if (scaled := round(tokens * self._scale))]

    @property
    def largest(self) -> list[int]:
        """The numbers of the largest messages, counting from 1."""
        return [number for _, number in self._largest]

    def tokens_of(self, message: Message) -> int:
        return round(estimate_tokens(message) * self._scale)

    def _reset(self, conversation: Conversation) -> None:
        self._messages, self._counted, self._kinds, self._largest = conversation.messages, 0, Counter(), []
        if prefix := conversation.prefix:
            instructions = sum(tokens_in(notice.text) for notice in prefix.includes)
            system = tokens_in(prefix.system)
            self._kinds.update({"System prompt": system - instructions, "Instructions": instructions})
            self._kinds["Tools"] = estimate_tokens(prefix) - system


def describe_message(message: Message) -> str:
    match message:
        case UserMessage():
            line = f"you: {message.shown}"
        case Notice():
            line = f"notice: {message.topic}"
        case Reply():
            line = f"reply: {message.text or ', '.join(call.name for call in message.calls)}"
        case ToolResult():
            line = f"{message.tool} {message.title}"
        case _:
            assert_never(message)
    return shorten_line(line, _DESCRIBED_CHARACTERS)


def _kind_of(message: Message) -> str:
    if isinstance(message, Notice):
        return "Summary" if message.topic == SUMMARY_TOPIC else "Notices"
    return {UserMessage: "Your messages", Reply: "Replies", ToolResult: "Tool results"}[type(message)]
