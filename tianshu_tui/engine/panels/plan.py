"""The trace panel's plan section: each step of the accepted plan, with the calls made while it was current."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import CheckRan, Entry, FileWritten, PlanAccepted, TodoList, ToolResult
from tianshu_tui.protocol.panels import Row, Rows

_NAMED_FILES = 5


class _PlanStep:
    def __init__(self, text: str) -> None:
        self.text = text
        self.status = "pending"
        self.calls: Counter[str] = Counter()
        self.files: dict[str, None] = {}
        self.check = ""

    def rows(self) -> Iterator[Row]:
        unbacked = self.status == "dropped" or (self.status == "done" and not self.calls["ok"])
        yield Row(self.status, self.text, tone="fair" if unbacked else "good" if self.status == "done" else "plain")
        if self.calls or self.status == "done":
            failed = self.calls.total() - self.calls["ok"]
            files = ", ".join(list(self.files)[-_NAMED_FILES:])
            facts = (pluralize(self.calls.total(), "call"), failed and f"{failed} failed", files and f"wrote {files}")
            yield Row("", "; ".join(str(fact) for fact in (*facts, self.check) if fact))


class PlanTrace:
    def __init__(self) -> None:
        self._steps: list[_PlanStep] = []
        self._current: _PlanStep | None = None

    def apply(self, entry: Entry) -> None:
        match entry:
            case PlanAccepted():
                self._steps = [_PlanStep(text) for text in entry.items]
            case TodoList():
                self._follow(entry)
            case ToolResult() if self._current and entry.tool not in ("todo", "plan_submit"):
                self._current.calls[entry.status] += 1
            case FileWritten() if self._current:
                self._current.files[PurePath(entry.path).name] = None
            case CheckRan() if self._current:
                self._current.check = f"`{entry.title}` {entry.detail}"

    def sections(self) -> Iterator[Rows]:
        if self._steps:
            done = sum(step.status == "done" for step in self._steps)
            rows = tuple(row for step in self._steps for row in step.rows())
            yield Rows("Plan", rows, f"{done} of {len(self._steps)} done")

    def _follow(self, todos: TodoList) -> None:
        """Models reword steps, so one that is not found by its text is taken by its place."""
        statuses, planned = {todo.text: todo.status for todo in todos.items}, {step.text for step in self._steps}
        same_shape = len(todos.items) == len(self._steps) and self._current is not None
        for place, step in enumerate(self._steps):
            if step.text in statuses:
                step.status = statuses[step.text]
            elif step.status != "done":
                reworded = same_shape and todos.items[place].text not in planned
                step.status = todos.items[place].status if reworded else "dropped"
        open_steps = (step for status in ("doing", "pending") for step in self._steps if step.status == status)
        self._current = next(open_steps, None)
