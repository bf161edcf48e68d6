"""Reduces an agent's events to what the server stores: streamed text is batched, and engine-only data is dropped."""

import asyncio

from msgspec.structs import replace

from tianshu_tui.protocol import entries, events
from tianshu_tui.protocol.entries import Compacted, Reply, ToolResult, UserMessage
from tianshu_tui.protocol.events import Emit, Event, TerminalPrinted, TextStreamed, ThinkingStreamed, ToolProgressed

BATCH_SECONDS = 0.25
MAX_LENGTH = 200_000
MAX_PRINTED = 2000  # Of a running command's output, each batch keeps this many characters. Its result has the rest.

_Delta = TextStreamed | ThinkingStreamed | ToolProgressed | TerminalPrinted
StoredEvent = (
    _Delta | UserMessage | Reply | ToolResult | Compacted | entries.TodoList | entries.PlanAccepted | entries.CheckRan
    | entries.TurnJudged | entries.TurnEnded | entries.Spent | entries.Delegated | entries.GoalChanged
    | entries.TeamPlanned | entries.TaskMoved | events.StatusChanged | events.BecameBusy | events.BecameIdle
    | events.RetryScheduled | events.ToolStarted | events.ApprovalRequested | events.QuestionAsked
    | events.RequestWithdrawn | events.Announced
)  # fmt: skip


class EventFilter:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._pending: _Delta | None = None
        self._timer: asyncio.TimerHandle | None = None

    def put(self, event: Event) -> None:
        if isinstance(event, _Delta):
            self._batch(event)
        elif kept := _trimmed(event):
            self.flush()
            self._emit(kept)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        delta, self._pending, self._timer = self._pending, None, None
        if isinstance(delta, TerminalPrinted) and len(delta.text) > MAX_PRINTED:
            delta = replace(delta, text=delta.text[-MAX_PRINTED:], skipped=True)
        if delta:
            self._emit(delta)

    def _batch(self, delta: _Delta) -> None:
        if not self._pending or replace(self._pending, text="") != replace(delta, text=""):
            self.flush()
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)
        elif not isinstance(delta, ToolProgressed):  # A progress event replaces the one before it.
            delta = replace(delta, text=self._pending.text + delta.text)
        self._pending = delta


def _trimmed(event: Event) -> Event | None:
    match event:
        case UserMessage():
            return replace(event, images=())
        case Reply():
            return replace(event, native=())
        case ToolResult():
            return replace(event, images=(), output=event.output[:MAX_LENGTH], diff=event.diff[:MAX_LENGTH])
        case Compacted():
            return replace(event, messages=())
    return event if isinstance(event, StoredEvent) else None
