"""Keeps the open panel of the cockpit up to date. While none is open, nothing here runs or remembers anything."""

import asyncio
from typing import TYPE_CHECKING

from tianshu_tui.protocol.events import PanelChanged
from tianshu_tui.session.log import ROOT, Record, SessionLog

if TYPE_CHECKING:
    from tianshu_tui.engine.panels.panel import Panel
    from tianshu_tui.engine.state import EngineState

LOOK_SECONDS = 0.2


class Cockpit:
    def __init__(self, engine: "EngineState") -> None:
        self.watched_job: int | None = None
        self._bench = engine
        self._panel: Panel | None = None
        self._log: SessionLog | None = None
        self._folded_to = ROOT
        self._shown: PanelChanged | None = None
        self._next_look: asyncio.TimerHandle | None = None

    def open(self, name: str) -> None:
        """Without a name, it closes."""
        from tianshu_tui.engine.panels import PANELS

        self.close()
        if name in PANELS:
            self._look(name)
        else:
            self._bench.services.emit(PanelChanged(""))

    def close(self) -> None:
        if self._next_look:
            self._next_look.cancel()
        self._panel = self._log = self._shown = self._next_look = None

    def _look(self, name: str) -> None:
        from tianshu_tui.engine.panels import PANELS
        from tianshu_tui.engine.panels.panel import sections_of

        log = self._bench.session.stored.log
        news = _since(log, self._folded_to) if log is self._log else None
        if self._panel is None or news is None:
            self._panel, news = PANELS[name](), log.branch()
        for record in news:
            self._panel.add(record)
        self._log, self._folded_to = log, log.head
        changed = PanelChanged(name, tuple(PANELS), sections_of(self._panel, self._bench))
        if changed != self._shown:
            self._shown = changed
            self._bench.services.emit(changed)
        self._next_look = asyncio.get_running_loop().call_later(LOOK_SECONDS, self._look, name)


def _since(log: SessionLog, known: int) -> list[Record] | None:
    """None if the head has moved to a branch without that record."""
    records, at = [], log.head
    while at > known:
        records.append(log.records[at])
        at = records[-1].parent
    return records[::-1] if at == known else None
