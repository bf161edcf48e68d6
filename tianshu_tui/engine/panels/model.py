"""Which model answers, how fast, and at what cost."""

from collections import deque
from collections.abc import Iterator
from statistics import median
from typing import get_args

from tianshu_tui.base.money import money
from tianshu_tui.engine.panels.panel import NO_REQUEST, ROWS_KEPT, Panel, StepClock, duration
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import ModelChosen, Reply
from tianshu_tui.protocol.panels import Chart, Row, Rows, Section
from tianshu_tui.session.log import Record
from tianshu_tui.subagents.inputs import Kind
from tianshu_tui.subagents.routing import ranking


class ModelPanel(Panel):
    about = "Routing, latency and spend"

    def __init__(self) -> None:
        self._clock = StepClock()
        self._steps = self._counted = 0
        self._replies: deque[tuple[float, int]] = deque(maxlen=ROWS_KEPT)  # Seconds and output tokens.
        self._switches: deque[Row] = deque(maxlen=ROWS_KEPT)
        self._spend: dict[str, tuple[int, float]] = {}  # Requests and cost.

    def add(self, record: Record) -> None:
        seconds = self._clock.add(record)
        match entry := record.entry:
            case ModelChosen() if self._steps:
                self._switches.appendleft(Row(f"step {self._steps + 1}", entry.model, entry.effort or ""))
            case Reply():
                self._steps += 1
                if seconds is not None and entry.stop != "interrupted":
                    self._replies.append((seconds, entry.usage.output_tokens))

    def sections(self, engine: EngineState) -> Iterator[Section]:
        fallback = engine.settings.provider.fallback
        yield Rows("Routing", (Row("Model", engine.model_label), Row("Fallback", fallback or "none")))
        if engine.settings.workers.profiles:
            yield from (_scores(kind, engine) for kind in get_args(Kind))
        if self._switches:
            yield Rows("Switches", tuple(self._switches))
        if not self._replies:
            yield NO_REQUEST
            return
        times = [seconds for seconds, _ in self._replies]
        slowest = max(*times, 0.001)
        yield Chart("Time to reply", tuple(seconds / slowest for seconds in times), f"last {duration(times[-1])}")
        speed = sum(tokens for _, tokens in self._replies) / max(sum(times), 0.001)
        figures = {"Median": duration(median(times)), "Slowest": duration(slowest), "Tokens a second": f"{speed:,.0f}"}
        yield Rows("", tuple(Row(label, "", figure) for label, figure in figures.items()))
        yield Rows("Spend", tuple(self._spend_rows(engine)), engine.cost_label)

    def _spend_rows(self, engine: EngineState) -> Iterator[Row]:
        for charge in engine.session.ledger.charges[self._counted :]:
            requests, cost = self._spend.get(charge.model, (0, 0.0))
            self._spend[charge.model] = (requests + 1, cost + charge.cost)
            self._counted += 1
        for model, (requests, cost) in self._spend.items():
            yield Row(f"{requests:,} x", model, engine.models.spent(cost, model))


def _scores(kind: Kind, engine: EngineState) -> Rows:
    """Which profile gets the next order of that kind, and why."""
    router, rows = engine.session.subagents().router, []
    for score in ranking(kind, engine.settings.workers, router.records):
        means = f"{money(score.cost_usd)} · {duration(score.seconds)}" if score.records else ""
        rows.append(Row(score.profile, f"{score.passes} of {score.records} passed", means))
    return Rows(kind, (*rows, Row("", router.route(kind).why)))
