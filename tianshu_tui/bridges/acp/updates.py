"""Converts the engine's events to the editor's session updates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from acp import schema

from tianshu_tui.bridges.acp.tool_calls import approval_fields, pending_fields, result_fields, title_fields
from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.drafting import Completed
from tianshu_tui.protocol.entries import (
    Compacted,
    GoalChanged,
    Json,
    Reply,
    TodoList,
    TodoStatus,
    ToolResult,
    TurnJudged,
    UserMessage,
)
from tianshu_tui.protocol.events import (
    Announced,
    ApprovalRequested,
    Event,
    RequestWithdrawn,
    RetryScheduled,
    StatusChanged,
    TextStreamed,
    ThinkingStreamed,
    ToolStarted,
)
from tianshu_tui.protocol.modes import Mode

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.ConfigOptionUpdate
    | schema.UsageUpdate
)
_STATUSES: dict[TodoStatus, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "doing": "in_progress",
    "done": "completed",
}


class UpdateConverter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.mode = Mode.DEFAULT
        self._has_streamed = False
        self._open_calls: set[str] = set()
        self._approval_only: set[str] = set()

    def replay(self, event: Event) -> Iterator[Update]:
        """Converts a stored entry. The user's messages are included, which the editor shows itself in a live turn."""
        if isinstance(event, UserMessage):
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=event.shown))
        yield from self.convert(event)

    def convert(self, event: Event) -> Iterator[Update]:
        match event:
            case TextStreamed():
                self._has_streamed = True
                yield _message_chunk(event.text)
            case ThinkingStreamed():
                self._has_streamed = True
                yield _thought_chunk(event.text)
            case Reply():
                yield from self._reply(event)
            case ToolStarted():
                yield self._call(event.call_id, title_fields(event.tool, event.title) | {"status": "in_progress"})
            case ApprovalRequested():
                self._approval_only |= {event.request_id} - self._open_calls
                yield self._call(event.request_id, approval_fields(event, self.folder))
            case RequestWithdrawn():
                yield from self.close_approval(event.request_id, allowed=False)
            case ToolResult():
                yield self._call(event.call_id, result_fields(event, self.folder))
                self._open_calls.discard(event.call_id)
            case TodoList():
                steps = [(item.text, _STATUSES[item.status]) for item in event.items]
                entries = [schema.PlanEntry(content=text, priority="medium", status=status) for text, status in steps]
                yield schema.AgentPlanUpdate(entries=entries)
            case StatusChanged():
                yield from self._status(event)
            case Completed():
                yield _commands(event)
            case Announced(level="output", is_markdown=False) if "\n" in event.text:
                yield notice_update(f"````\n{event.text}\n````")  # Its columns are lined up with spaces.
            case Announced():
                yield notice_update(event.text)
            case RetryScheduled():
                yield notice_update(f"{event.reason} Retry {event.attempt} of {event.attempts}.")
            case Compacted() | TurnJudged() | GoalChanged() if headline(event):
                yield notice_update(headline(event))

    def close_approval(self, request_id: str, allowed: bool) -> Iterator[Update]:
        """Closes a call that exists only for an approval, such as a mention's or a subagent's. No result follows."""
        if request_id in self._approval_only:
            self._approval_only.remove(request_id)
            yield self._call(request_id, {"status": "completed" if allowed else "failed"})

    def _reply(self, reply: Reply) -> Iterator[Update]:
        if reply.thinking and not self._has_streamed:
            yield _thought_chunk(reply.thinking)
        if reply.text and not self._has_streamed:
            yield _message_chunk(reply.text)
        self._has_streamed = False
        yield from (self._call(call.id, pending_fields(call, self.folder)) for call in reply.calls)

    def _call(self, call_id: str, fields: Json) -> Update:
        if call_id in self._open_calls:
            return schema.ToolCallProgress(tool_call_id=call_id, **fields)
        self._open_calls.add(call_id)
        return schema.ToolCallStart(tool_call_id=call_id, **fields)

    def _status(self, status: StatusChanged) -> Iterator[Update]:
        if status.mode is not self.mode:
            self.mode = status.mode
            yield schema.CurrentModeUpdate(current_mode_id=status.mode.value)
        cost = schema.Cost(amount=status.usage.cost_usd, currency="USD") if status.cost else None
        yield schema.UsageUpdate(used=status.context_tokens, size=status.context_window, cost=cost)


def notice_update(text: str) -> Update:
    return _message_chunk(f"\n\n{text}\n\n")


def _message_chunk(text: str) -> Update:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _thought_chunk(text: str) -> Update:
    return schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def _commands(offer: Completed) -> Update:
    arguments = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint="arguments"))
    return schema.AvailableCommandsUpdate(
        available_commands=[
            schema.AvailableCommand(name=one.label[1:], description=one.note, input=None if one.runs else arguments)
            for one in offer.completions
        ]
    )
