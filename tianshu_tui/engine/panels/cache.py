"""Each request's hit rate and cost, and each miss with its cause. Like the ledger, it counts every branch."""

from collections import deque
from collections.abc import Iterator

from tianshu_tui.base.text import percent
from tianshu_tui.engine.panels.panel import NO_REQUEST, ROWS_KEPT, Panel
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.status_text import hit_rate_tone
from tianshu_tui.protocol.panels import Chart, Row, Rows, Section
from tianshu_tui.session.ledger import Charge


class CachePanel(Panel):
    about = "Hit rate, cost and misses"

    def __init__(self) -> None:
        self._counted = self._missed = 0
        self._misses: deque[tuple[int, Charge]] = deque(maxlen=ROWS_KEPT)
        self._saved = 0.0

    def sections(self, engine: EngineState) -> Iterator[Section]:
        ledger, money = engine.session.ledger, engine.models.money
        if not ledger.charges:
            yield NO_REQUEST
            return
        self._catch_up(engine)
        latest = ledger.charges[-ROWS_KEPT:]
        rates = [charge.usage.hit_rate for charge in latest]
        overall = f"last {percent(rates[-1])}, session {percent(ledger.usage.hit_rate)}"
        yield Chart("Hit rate", tuple(rate or 0 for rate in rates), overall, tuple(map(hit_rate_tone, rates)))
        if highest := max(charge.cost for charge in latest):
            costs = tuple(charge.cost / highest for charge in latest)
            yield Chart("Cost", costs, f"last {money(latest[-1].cost)}, peak {money(highest)}")
            yield Rows("", (Row("Spent", "", money(ledger.cost)), Row("Saved by the cache", "", money(self._saved))))
        rows: list[Row] = []
        for number, charge in reversed(self._misses):
            assert charge.miss
            tokens = f"{charge.usage.input_tokens - charge.usage.cached_tokens:,} tokens"
            cause = charge.miss.cause
            rows.append(Row(f"#{number}", cause, tokens, "poor" if cause == "ours" else "plain"))
            rows += [Row("", charge.miss.detail)] if charge.miss.detail else []
        yield Rows("Misses", tuple(rows), f"{self._missed:,} of {len(ledger.charges):,}")

    def _catch_up(self, engine: EngineState) -> None:
        for charge in engine.session.ledger.charges[self._counted :]:
            self._counted += 1
            self._saved += engine.models.saving(charge.model, charge.usage, charge.at)
            if charge.miss:
                self._missed += 1
                self._misses.append((self._counted, charge))
