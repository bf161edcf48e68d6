"""Numbers and buffers an engine's events, so that a client can resume after a dropped connection."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Entry
from tianshu_tui.protocol.events import (
    ApprovalRequested,
    BecameBusy,
    BecameIdle,
    DiffOffered,
    EngineClosed,
    Event,
    QuestionAsked,
    RequestWithdrawn,
    SessionOpened,
    SessionsOffered,
    StatusChanged,
)
from tianshu_tui.protocol.ops import Answer, Approve, Response, SettleDiff

BUFFER_BYTES = 8_000_000
_ANSWER_TYPES = {ApprovalRequested: Approve, QuestionAsked: Answer, SessionsOffered: Answer, DiffOffered: SettleDiff}


class SseEventBuffer:
    def __init__(self, max_bytes: int = BUFFER_BYTES) -> None:
        self.last_id = 0
        self.opened = SessionOpened("", "", ())
        self.closed: EngineClosed | None = None
        self.pending: dict[str, Event] = {}
        self._history: list[Entry] = []
        self._status: StatusChanged | None = None
        self._activity: BecameBusy | BecameIdle = BecameIdle()
        self._frames: deque[bytes] = deque()
        self._free_bytes = max_bytes
        self._added = asyncio.Event()

    def add(self, event: Event) -> None:
        self._update_state(event)
        self.last_id += 1
        self._frames.append(frame := _frame(event, self.last_id))
        self._free_bytes -= len(frame)
        while self._free_bytes < 0 and len(self._frames) > 1:
            self._free_bytes += len(self._frames.popleft())
        self._added.set()
        self._added.clear()

    def resolve_request(self, answer: Response) -> bool:
        """Returns whether a request was waiting for this answer. If so, tells every client that it is withdrawn."""
        request = self.pending.get(answer.request_id)
        if awaited := request is not None and _ANSWER_TYPES[type(request)] is type(answer):
            self.add(RequestWithdrawn(answer.request_id))
        return awaited

    async def after(self, seen: int) -> AsyncIterator[bytes]:
        """Yields the server-sent events after the id `seen`, until the engine has closed."""
        while seen < self.last_id or not self.closed:
            missed, seen = self.last_id - seen, self.last_id
            if missed > len(self._frames):
                yield self._snapshot()
            elif missed:
                yield b"".join(self._frames[at] for at in range(-missed, 0))
            else:
                await self._added.wait()

    def _snapshot(self) -> bytes:
        """Encodes the current state. Only the last event has an id, so a client that drops halfway gets all again."""
        opened = replace(self.opened, history=tuple(self._history))
        *first, last = filter(None, [opened, self._status, self._activity, *self.pending.values(), self.closed])
        return b"".join([*map(_frame, first), _frame(last, self.last_id)])

    def _update_state(self, event: Event) -> None:
        match event:
            case SessionOpened():
                self.opened, self._history = event, list(event.history)
            case StatusChanged():
                self._status = event
            case BecameBusy() | BecameIdle():
                self._activity = event
            case ApprovalRequested() | QuestionAsked() | SessionsOffered() | DiffOffered():
                self.pending[event.request_id] = event
            case RequestWithdrawn():
                self.pending.pop(event.request_id, None)
            case EngineClosed():
                self.closed = event
            case _ if isinstance(event, Entry):
                self._history.append(event)


def _frame(event: Event, number: int = 0) -> bytes:
    return (b"id: %d\n" % number if number else b"") + b"data: %b\n\n" % dumps(event)
