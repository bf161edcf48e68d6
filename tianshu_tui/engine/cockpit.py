"""Keeps the cockpit's open panel up to date. While no panel is open, nothing here runs."""

import asyncio
from typing import TYPE_CHECKING

from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.events import PanelChanged
from tianshu_tui.session.log import ROOT, Record, SessionLog

if TYPE_CHECKING:
    from tianshu_tui.engine.panels.panel import Panel

REFRESH_SECONDS = 0.2


class PanelUpdater:
    def __init__(self, engine: EngineState) -> None:
        self._engine = engine
        self._panel: Panel | None = None
        self._log: SessionLog | None = None
        self._read_to = ROOT
        self._shown: PanelChanged | None = None
        self._timer: asyncio.TimerHandle | None = None

    def open(self, name: str) -> None:
        """An empty name closes the cockpit."""
        from tianshu_tui.engine.panels import PANELS

        self.close()
        if name in PANELS:
            self._refresh(name)
        else:
            self._engine.emit(PanelChanged(""))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._panel = self._log = self._shown = self._timer = None

    def _refresh(self, name: str) -> None:
        from tianshu_tui.engine.panels import PANELS
        from tianshu_tui.engine.panels.panel import sections_of

        log = self._engine.session.stored.log
        records = _since(log, self._read_to) if log is self._log else None
        if self._panel is None or records is None:
            self._panel, records = PANELS[name](), log.branch()
        for record in records:
            self._panel.add(record)
        self._log, self._read_to = log, log.head
        changed = PanelChanged(name, tuple(PANELS), sections_of(self._panel, self._engine))
        if changed != self._shown:
            self._shown = changed
            self._engine.emit(changed)
        self._timer = asyncio.get_running_loop().call_later(REFRESH_SECONDS, self._refresh, name)


def _since(log: SessionLog, known: int) -> list[Record] | None:
    """Returns the records after `known`, or None if the head has moved to a branch without it."""
    records, at = [], log.head
    while at > known:
        records.append(log.records[at])
        at = records[-1].parent
    return records[::-1] if at == known else None
