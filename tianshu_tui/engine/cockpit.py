"""Keeps the cockpit's open panel up to date. While no panel is open, nothing here runs."""

import asyncio

from tianshu_tui.engine.panels import PANELS
from tianshu_tui.engine.panels.panel import sections_of
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.events import PanelChanged
from tianshu_tui.session.log import ROOT, Record, SessionLog

REFRESH_SECONDS = 0.2


async def show_panel(engine: EngineState, name: str) -> None:
    """Runs until it is cancelled. An empty name closes the cockpit."""
    if name not in PANELS:
        return engine.emit(PanelChanged(""))
    panel, read_log, read_to, shown = PANELS[name](), None, ROOT, None
    while True:
        log = engine.session.stored.log
        if log is not read_log or (records := _since(log, read_to)) is None:
            panel, records = PANELS[name](), log.branch()
        for record in records:
            panel.add(record)
        read_log, read_to = log, log.head
        if (changed := PanelChanged(name, tuple(PANELS), sections_of(panel, engine))) != shown:
            engine.emit(shown := changed)
        await asyncio.sleep(REFRESH_SECONDS)


def _since(log: SessionLog, known: int) -> list[Record] | None:
    """Returns the records after `known`, or None if the head has moved to a branch without it."""
    records, at = [], log.head
    while at > known:
        records.append(log.records[at])
        at = records[-1].parent
    return records[::-1] if at == known else None
