"""From the engine's events to the editor's session updates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from acp import schema

from tianshu_tui.bridges.acp import calls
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
    | schema.UsageUpdate
)
_STATUSES: dict[TodoStatus, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "doing": "in_progress",
    "done": "completed",
}


class Updates:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.mode = Mode.DEFAULT
        self._has_streamed = False
        self._open_calls: set[str] = set()
        self._only_asked: set[str] = set()

    def replayed(self, event: Event) -> Iterator[Update]:
        """In a live turn, the editor shows the user's message by itself."""
        if isinstance(event, UserMessage):
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=event.text))
        yield from self.of(event)

    def of(self, event: Event) -> Iterator[Update]:
        match event:
            case TextStreamed():
                self._has_streamed = True
                yield _said(event.text)
            case ThinkingStreamed():
                self._has_streamed = True
                yield _thought(event.text)
            case Reply():
                yield from self._reply(event)
            case ToolStarted():
                yield self._call(event.call_id, calls.heading(event.tool, event.title) | {"status": "in_progress"})
            case ApprovalRequested():
                self._only_asked |= {event.request_id} - self._open_calls
                yield self._call(event.request_id, calls.awaiting(event, self.folder))
            case RequestWithdrawn():
                yield from self.settled(event.request_id, allowed=False)
            case ToolResult():
                yield self._call(event.call_id, calls.finished(event, self.folder))
                self._open_calls.discard(event.call_id)
            case TodoList():
                steps = [(item.text, _STATUSES[item.status]) for item in event.items]
                entries = [schema.PlanEntry(content=text, priority="medium", status=status) for text, status in steps]
                yield schema.AgentPlanUpdate(entries=entries)
            case StatusChanged():
                yield from self._status(event)
            case Completed():
                yield _commands(event)
            case Announced(level="output") if "\n" in event.text:
                yield remark(f"````\n{event.text}\n````")  # Its columns are lined up with spaces.
            case Announced():
                yield remark(event.text)
            case RetryScheduled():
                yield remark(f"{event.reason} Retry {event.attempt} of {event.attempts}.")
            case Compacted() | TurnJudged() | GoalChanged() if headline(event):
                yield remark(headline(event))

    def settled(self, request_id: str, allowed: bool) -> Iterator[Update]:
        """No result follows the approval of a mention, or of a subagent's call."""
        if request_id in self._only_asked:
            self._only_asked.remove(request_id)
            yield self._call(request_id, {"status": "completed" if allowed else "failed"})

    def _reply(self, reply: Reply) -> Iterator[Update]:
        if reply.thinking and not self._has_streamed:
            yield _thought(reply.thinking)
        if reply.text and not self._has_streamed:
            yield _said(reply.text)
        self._has_streamed = False
        yield from (self._call(call.id, calls.planned(call, self.folder)) for call in reply.calls)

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


def remark(text: str) -> Update:
    return _said(f"\n\n{text}\n\n")


def _said(text: str) -> Update:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _thought(text: str) -> Update:
    return schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def _commands(offer: Completed) -> Update:
    takes_more = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint="arguments"))
    return schema.AvailableCommandsUpdate(
        available_commands=[
            schema.AvailableCommand(name=one.label[1:], description=one.note, input=None if one.runs else takes_more)
            for one in offer.completions
        ]
    )
