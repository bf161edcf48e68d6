"""Derives the messages of the next request from the session's log."""

from collections.abc import Sequence

from msgspec.structs import replace

from tianshu_tui.prompt.simplify import simplified
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import (
    Compacted,
    Entry,
    Message,
    ModelChosen,
    Notice,
    Prefix,
    Reply,
    Simplified,
    ToolCall,
    ToolResult,
    UserMessage,
)


class Conversation:
    """Turns entries into messages. Each call is directly followed by one result, even if the log has lost it."""

    def __init__(self) -> None:
        self.prefix: Prefix | None = None
        self.messages: list[Message] = []
        self.sent_notices: dict[str, str] = {}  # The text of the latest notice on each topic.
        self.unanswered: dict[str, ToolCall] = {}
        self.choice: ModelChosen | None = None
        self.tokens = 0  # The provider's last count, plus an estimate of what has been added since.
        self.counted_tokens = 0  # That count alone.
        self._prefix_model: str | None = None

    @property
    def cache_is_lost(self) -> bool:
        """True after a compaction or a switch of model, until a new prefix is logged."""
        return self.choice is not None and self.choice.model != self._prefix_model

    def apply(self, entry: Entry) -> None:
        match entry:
            case ModelChosen():
                self.choice = entry
            case Compacted():
                self._prefix_model = None
                self._reset(entry.messages)
            case Simplified():
                self._reset(simplified(self.messages, entry))
            case Prefix():
                self.prefix, self._prefix_model = entry, self.choice.model if self.choice else None
                self._reset([self._as_sent(message) for message in without_signed_reasoning(self.messages)])
            case ToolResult():
                if self.unanswered.pop(entry.call_id, None):
                    self._add(entry)
            case UserMessage() | Notice() | Reply():
                for result in self.missing_results():
                    self.apply(result)
                self._add(entry)

    def missing_results(self) -> list[ToolResult]:
        text = "Interrupted before it finished. It may have had some effect, or none."
        return [ToolResult(call.id, call.name, text, "interrupted") for call in self.unanswered.values()]

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self.tokens += estimate_tokens(message)
        if isinstance(message, Notice):
            self.sent_notices[message.topic] = message.text
        elif isinstance(message, Reply):
            self.unanswered = {call.id: call for call in message.calls}
            if message.usage.input_tokens and not message.usage.estimated:
                self.tokens = self.counted_tokens = message.usage.input_tokens + message.usage.output_tokens

    def _as_sent(self, message: Message) -> Message:
        """Another model's reasoning is left out of requests, and so of the count."""
        if isinstance(message, Reply) and message.model != self._prefix_model:
            return replace(message, thinking="")
        return message

    def _reset(self, messages: Sequence[Message]) -> None:
        self.messages, self.unanswered, self.counted_tokens = list(messages), {}, 0
        included = self.prefix.includes if self.prefix else ()
        notices = [*included, *(message for message in messages if isinstance(message, Notice))]
        self.sent_notices = {notice.topic: notice.text for notice in notices}
        self.tokens = (estimate_tokens(self.prefix) if self.prefix else 0) + sum(map(estimate_tokens, messages))


def without_signed_reasoning(messages: Sequence[Message]) -> list[Message]:
    """A provider's signature covers everything before the reasoning, so it is invalid once the history changes."""
    return [replace(message, native=()) if isinstance(message, Reply) else message for message in messages]
