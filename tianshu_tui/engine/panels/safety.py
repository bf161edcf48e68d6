"""What may run unasked, and what was decided."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence

from tianshu_tui.engine.panels.panel import ROWS_KEPT, Panel
from tianshu_tui.engine.state import EngineState
from tianshu_tui.policy.choose_mode import MODE_DESCRIPTIONS
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.panels import Note, Row, Rows, Section
from tianshu_tui.session.log import Record


class SafetyPanel(Panel):
    about = "Mode, sandbox, grants and decisions"

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._decisions: deque[Row] = deque(maxlen=ROWS_KEPT)  # The latest first.

    def add(self, record: Record) -> None:
        if isinstance(decision := record.entry, PermissionDecided):
            self._counts["asked" if decision.by == "user" else "unasked" if decision.allowed else "refused"] += 1
            what, by = f"{decision.tool} {decision.title[:200]}", "you" if decision.by == "user" else decision.by
            if why := f"{decision.question} {'' if decision.allowed else decision.reason}".strip():
                self._decisions.appendleft(Row("", why))
            verdict = Row("allowed", what, by) if decision.allowed else Row("refused", what, by, "poor")
            self._decisions.appendleft(verdict)

    def sections(self, engine: EngineState) -> Iterator[Section]:
        permissions = engine.permissions
        mode, rules = permissions.mode, permissions.rules
        yield Rows("Mode", (Row(mode, MODE_DESCRIPTIONS[mode], tone="poor" if mode is Mode.BYPASS else "plain"),))
        yield Note(engine.sandbox_label, "Sandbox")
        kinds: dict[str, Sequence[object]] = {
            "session": permissions.granted.allow,
            "folder": permissions.boundary.extra,
            "sandbox": engine.sandbox.grants.saved(),
            "allow": rules.allow,
            "ask": rules.ask,
            "deny": rules.deny,
        }
        if grants := tuple(Row(kind, str(rule)) for kind, listed in kinds.items() for rule in listed):
            yield Rows("Grants and rules", grants)
        else:
            yield Note("None.", "Grants and rules")
        if self._decisions:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in self._counts.items())
            yield Rows("Decisions", tuple(self._decisions), counts)
