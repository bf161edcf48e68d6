"""The one way in which anything enters a session."""

from collections.abc import Sequence
from typing import Protocol

from tianshu_tui.base.masking import Masker
from tianshu_tui.protocol.entries import Entry
from tianshu_tui.protocol.events import Emit
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.log import SessionLog


class View(Protocol):
    """State that is a function of the log's current branch."""

    def apply(self, entry: Entry) -> None: ...


class Journal:
    """Masks an entry, logs it, folds it into the views, and tells the front end, in that order."""

    def __init__(self, log: SessionLog, views: Sequence[View], ledger: Ledger, emit: Emit, masker: Masker) -> None:
        self.log = log
        self.emit = emit
        self.masker = masker
        self._views = views
        self._ledger = ledger
        for record in list(log.records.values()):  # In a thread, the log may grow meanwhile.
            ledger.add(record)
        for record in log.branch():
            self._fold(record.entry)

    def record(self, *entries: Entry) -> None:
        if not entries:
            return
        entries = self.masker.mask(entries)
        for record in self.log.append(*entries):
            self._ledger.add(record)
            self._fold(record.entry)
        for entry in entries:
            self.emit(entry)

    def _fold(self, entry: Entry) -> None:
        for view in self._views:
            view.apply(entry)
