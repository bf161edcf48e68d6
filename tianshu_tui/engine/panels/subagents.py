"""The tree of subagents, by batch."""

from collections.abc import Iterator
from itertools import groupby

from tianshu_tui.base.text import pluralize
from tianshu_tui.engine.panels.panel import ROWS_KEPT, Panel, duration
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import Delegated, Spent, SubagentState
from tianshu_tui.protocol.panels import Note, Row, Rows, Section, Tone
from tianshu_tui.session.log import Record

TONES: dict[SubagentState, Tone] = {"done": "good", "running": "fair", "failed": "poor", "timed out": "poor"}


class SubagentsPanel(Panel):
    about = "Subagents, with their state, model and cost"

    def __init__(self) -> None:
        self.latest: dict[str, Delegated] = {}  # By name, oldest first.
        self._charges: dict[str, list[tuple[Spent, float]]] = {}  # Each with its time, until it is priced.
        self._costs: dict[str, float] = {}

    def add(self, record: Record) -> None:
        match entry := record.entry:
            case Delegated():
                self.latest[entry.name] = entry
                if len(self.latest) > ROWS_KEPT:
                    del self.latest[next(iter(self.latest))]
            case Spent() if entry.purpose in self.latest:
                self._charges.setdefault(entry.purpose, []).append((entry, record.at))

    def sections(self, engine: EngineState) -> Iterator[Section]:
        if not self.latest:
            yield Note("No subagent has worked in this session.")
            return
        yield Note("/subagents N opens one, /subagents stop N stops it.")
        for _, group in groupby(reversed(self.latest.values()), lambda entry: entry.batch):
            batch = list(group)[::-1]
            cost = sum(self.cost(entry, engine) for entry in batch)
            rows = tuple(row for entry in batch for row in self._rows(entry, engine))
            yield Rows(pluralize(len(batch), "order"), rows, engine.models.spent(cost, batch[-1].model))

    def cost(self, entry: Delegated, engine: EngineState) -> float:
        for spent, at in self._charges.pop(entry.name, ()):
            cost = engine.models.charge(spent.model, spent.usage, at)
            self._costs[entry.name] = self._costs.get(entry.name, 0) + cost
        return self._costs.get(entry.name, 0)

    def _rows(self, entry: Delegated, engine: EngineState) -> Iterator[Row]:
        state, live = state_of(entry, engine), engine.session.subagents().active.get(entry.number)
        took = f"{duration(entry.seconds)} · " if entry.seconds else ""
        figure = took + engine.models.spent(self.cost(entry, engine), entry.model)
        yield Row(entry.name, state, figure, TONES.get(state, "plain"))
        notes = (entry.model, entry.title, live.doing if live and state == "running" else entry.detail)
        yield from (Row("", note) for note in notes if note)


def state_of(entry: Delegated, engine: EngineState) -> SubagentState:
    """After a kill, the log says "running" for subagents that no longer exist, so they count as cancelled."""
    is_lost = entry.state in ("queued", "running") and entry.number not in engine.session.subagents().active
    return "cancelled" if is_lost else entry.state
