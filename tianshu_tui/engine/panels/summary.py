"""The session at a glance."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tianshu_tui.base.text import percent, pluralize
from tianshu_tui.engine.panels.panel import ROWS_KEPT, Panel, duration
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.status_text import hit_rate_tone
from tianshu_tui.protocol.entries import FileWritten, Reply, Todo, TodoList, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.panels import Row, Rows, Section
from tianshu_tui.session.log import Record


class SummaryPanel(Panel):
    about = "The session at a glance"

    def __init__(self) -> None:
        self._steps = 0
        self._calls: Counter[str] = Counter()
        self._todos: tuple[Todo, ...] = ()
        self._writes: dict[str, int] = {}  # The latest last.
        self._seconds = 0.0
        self._working_at: float | None = None

    def add(self, record: Record) -> None:
        match entry := record.entry:
            case UserMessage():
                self._working_at = self._working_at or record.at
            case Reply():
                self._steps += 1
            case ToolResult():
                self._calls[entry.status] += 1
            case TodoList():
                self._todos = entry.items
            case FileWritten():
                self._writes[entry.path] = self._writes.pop(entry.path, 0) + 1
            case TurnEnded():
                self._working_at = None
        if self._working_at:
            self._seconds, self._working_at = self._seconds + max(record.at - self._working_at, 0), record.at

    def sections(self, engine: EngineState) -> Iterator[Section]:
        session, usage = engine.session, engine.session.ledger.usage
        full = session.conversation.tokens / engine.model.context_window
        trouble = [f"{count:,} {status}" for status, count in self._calls.items() if status != "ok"]
        work = f"{pluralize(session.tally.turns, 'turn')}, {pluralize(self._steps, 'step')}"
        yield Rows(
            session.tally.title or "A new session",
            (
                Row("Model", engine.model_label),
                Row("Mode", engine.mode_label),
                Row("Work", work, duration(self._seconds) if self._steps else ""),
                Row("Calls", ", ".join([f"{self._calls['ok']:,} ok", *trouble])),
                Row("Tokens", f"{usage.input_tokens:,} in, {usage.output_tokens:,} out", engine.cost_label),
                Row("Context", "", format(full, ".0%"), "fair" if full >= 0.8 else "plain", (0, full)),
                Row("Cache", "", percent(usage.hit_rate), hit_rate_tone(usage.hit_rate), (0, usage.hit_rate or 0)),
            ),
            session.tally.ended.replace("_", " "),
        )
        if self._todos:
            done = sum(todo.status == "done" for todo in self._todos)
            todos = (Row(todo.status, todo.text) for todo in self._todos)
            yield Rows("Todo", tuple(todos), f"{done} of {len(self._todos)} done")
        if self._writes:
            latest = islice(reversed(self._writes.items()), ROWS_KEPT)
            files = (Row("", session.files.label(Path(path)), pluralize(count, "edit")) for path, count in latest)
            yield Rows("Files written", tuple(files), f"{len(self._writes):,}")
