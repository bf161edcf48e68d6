"""A timeline of each turn's steps, approvals and calls."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import groupby

from tianshu_tui.base.values import Value
from tianshu_tui.engine.panels.panel import NO_REQUEST, ROWS_KEPT, Panel, StepClock, duration
from tianshu_tui.engine.panels.plan import PlanTrace
from tianshu_tui.engine.panels.subagents import TONES
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import (
    Compacted,
    Delegated,
    PermissionDecided,
    Reply,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from tianshu_tui.protocol.panels import Row, Rows, Section, Tone
from tianshu_tui.session.log import Record

_TITLE_CHARACTERS = 200


class _TraceSpan(Value):
    turn: str
    start: float
    end: float
    label: str
    text: str
    tone: Tone = "plain"


class TracePanel(Panel):
    about = "A timeline of steps and calls"

    def __init__(self) -> None:
        self._spans: deque[_TraceSpan] = deque(maxlen=ROWS_KEPT)
        self._clock = StepClock()
        self._plan = PlanTrace()
        self._turns = self._steps = 0
        self._turn = ""  # The heading of the one under way.
        self._running: dict[str, tuple[float, PermissionDecided]] = {}
        self._subagents: dict[str, tuple[float, Delegated]] = {}
        self._last_at = 0.0

    def add(self, record: Record) -> None:
        seconds, start = self._clock.add(record), self._last_at
        self._plan.apply(record.entry)

        def took(start: float, label: str, text: str, tone: Tone = "plain") -> None:
            if self._turn:
                self._spans.append(_TraceSpan(self._turn, start, record.at, label, text[:_TITLE_CHARACTERS], tone))

        match entry := record.entry:
            case UserMessage() if not self._turn:
                self._turns, self._steps = self._turns + 1, 0
                self._turn = f"{self._turns}. {entry.shown[:_TITLE_CHARACTERS]}"
            case Reply():
                self._steps, self._running = self._steps + 1, {}
                took(record.at - (seconds or 0), "model", f"step {self._steps}")
            case PermissionDecided():
                if entry.by == "user":
                    took(start, "you", "allowed" if entry.allowed else "declined", "fair")
                if entry.allowed and entry.call_id and self._turn:
                    self._running[entry.call_id] = (record.at, entry)
            case ToolResult():
                began, _ = self._running.pop(entry.call_id, (record.at, None))
                ok = entry.status == "ok"
                title = entry.title if ok else f"{entry.status}: {entry.title}"
                took(began, entry.tool, title, "good" if ok else "poor")
            case Delegated(state="running"):
                self._subagents[entry.name] = (record.at, entry)
            case Delegated() if entry.name in self._subagents:
                began, _ = self._subagents.pop(entry.name)
                took(began, entry.name, f"{entry.state}: {entry.title}", TONES.get(entry.state, "plain"))
            case Compacted():
                took(start, "compact", entry.method, "fair")
            case TurnEnded():
                self._turn, self._running, self._subagents = "", {}, {}
        self._last_at = record.at

    def sections(self, engine: EngineState) -> Iterator[Section]:
        spans = [*self._spans, *self._under_way(bool(engine.session.conversation.unanswered))]
        yield from self._plan.sections()
        if not spans:
            yield NO_REQUEST
        for turn, group in groupby(reversed(spans), lambda span: span.turn):
            newest_first = list(group)
            began = min(span.start for span in newest_first)
            length = max(max(span.end for span in newest_first) - began, 0.001)
            yield Rows(turn, tuple(_row(span, began, length) for span in newest_first), duration(length))

    def _under_way(self, has_calls: bool) -> list[_TraceSpan]:
        def so_far(start: float, label: str, text: str) -> _TraceSpan:
            # In whole seconds, so that the panel is not redrawn at every refresh.
            return _TraceSpan(self._turn, start, start + max(int(time.time() - start), 0), label, text, "fair")

        if self._running:
            calls = [so_far(at, call.tool, f"running: {call.title}") for at, call in self._running.values()]
            return calls + [so_far(at, each.name, f"running: {each.title}") for at, each in self._subagents.values()]
        if not self._turn:
            return []
        return [so_far(self._last_at, "you", "deciding") if has_calls else so_far(self._last_at, "model", "answering")]


def _row(span: _TraceSpan, began: float, length: float) -> Row:
    bar = ((span.start - began) / length, (span.end - began) / length)
    return Row(span.label, span.text, duration(max(span.end - span.start, 0)), span.tone, bar)
