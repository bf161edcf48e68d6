"""Shows whether each changed file has been checked since its last change."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tianshu_tui.base.text import one_line
from tianshu_tui.engine.panels.panel import ROWS_KEPT, Panel
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.status_text import PROOF_TONES
from tianshu_tui.protocol.panels import Note, Row, Rows, Tone
from tianshu_tui.rewind.checkpoints.versions import unescape_path

_TONES: dict[str, Tone] = {"passed": "good", "failed": "poor"}


class VerifyPanel(Panel):
    about = "Changed files, and the checks behind them"

    def sections(self, engine: EngineState) -> Iterator[Rows | Note]:
        session = engine.session
        evidence, goals = session.goals.view.evidence, session.goals.tracker
        if goal := goals.progress.goal:
            yield Rows("Goal", (Row(goal.state, one_line(goal.text)), Row("used", goals.figures)))
        if evidence.files:
            latest = {path: evidence.of_file(path) for path in islice(reversed(evidence.files), ROWS_KEPT)}
            rows = (
                Row(proof, session.files.label(Path(unescape_path(path))), tone=PROOF_TONES[proof])
                for path, (proof, _) in latest.items()
            )
            proof, reason = next(iter(latest.values()))
            yield Note(f"{proof.capitalize()}: {reason}.")
            yield Rows("Files changed", tuple(rows), f"{len(evidence.files):,}")
        else:
            yield Note("No file has changed in this session.")
        if runs := sorted(set(evidence.checks.values()), key=lambda ran: -ran.at)[:ROWS_KEPT]:
            rows = (
                Row(ran.run.outcome, ran.described, tone=_TONES.get(ran.run.outcome, "fair"))
                if ran.at > evidence.changed_at
                else Row("outdated", ran.described)
                for ran in runs
            )
            yield Rows("Checks", tuple(rows))
