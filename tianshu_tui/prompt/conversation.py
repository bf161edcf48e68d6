"""The request as a function of the log."""

from dataclasses import replace

from tianshu_tui.prompt.tokens import estimate
from tianshu_tui.protocol.entries import (
    Entry,
    Message,
    ModelChosen,
    Notice,
    Prefix,
    Reply,
    ToolCall,
    ToolResult,
    UserMessage,
)


class Conversation:
    """Folds entries into messages. Whatever the log has lost, each call is directly followed by one result."""

    def __init__(self) -> None:
        self.prefix: Prefix | None = None  # None until it is frozen, and again once the cache is lost anyway.
        self.messages: list[Message] = []
        self.told: dict[str, str] = {}  # The latest text on each topic of notice.
        self.unanswered: dict[str, ToolCall] = {}
        self.choice: ModelChosen | None = None
        self.tokens = 0  # The provider's last count, plus an estimate of what has been added since.

    def apply(self, entry: Entry) -> None:
        match entry:
            case ModelChosen():
                if self.choice and self.choice.model != entry.model:
                    self.prefix = None
                self.choice = entry
            case Prefix():
                self._refreeze(entry)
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
        self.tokens += estimate(message)
        if isinstance(message, Notice):
            self.told[message.topic] = message.text
        elif isinstance(message, Reply):
            self.unanswered = {call.id: call for call in message.calls}
            if message.usage.input_tokens and not message.usage.estimated:
                self.tokens = message.usage.input_tokens + message.usage.output_tokens

    def _refreeze(self, prefix: Prefix) -> None:
        self.prefix = prefix
        # Signed reasoning is bound to the prefix under which it was made.
        self.messages = [replace(old, native=()) if isinstance(old, Reply) else old for old in self.messages]
        notices = [*prefix.includes, *(message for message in self.messages if isinstance(message, Notice))]
        self.told = {notice.topic: notice.text for notice in notices}
        self.tokens = estimate(prefix) + sum(map(estimate, self.messages))
