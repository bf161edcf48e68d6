"""The only way in which an entry gets into a session."""

from collections.abc import Sequence
from typing import Protocol

from tianshu_tui.base.masking import Masker
from tianshu_tui.protocol.entries import Entry
from tianshu_tui.protocol.events import Emit
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.log import SessionLog


class View(Protocol):
    """State that is built by applying entries one by one."""

    def apply(self, entry: Entry) -> None: ...


class Journal:
    """Masks an entry, logs it, applies it to the views, and tells the front end, in that order."""

    def __init__(self, log: SessionLog, views: Sequence[View], ledger: Ledger, emit: Emit, masker: Masker) -> None:
        self.log = log
        self.emit = emit
        self.masker = masker
        self._views = views
        self._followers: list[View] = []
        self._ledger = ledger
        for record in list(log.records.values()):  # A copy, since this may run in a thread while the log grows.
            ledger.add(record)
        for record in log.branch():
            self._apply(record.entry)

    def record(self, *entries: Entry) -> None:
        if not entries:
            return
        entries = self.masker.mask(entries)
        for record in self.log.append(*entries):
            self._ledger.add(record)
            self._apply(record.entry)
        for entry in entries:
            self.emit(entry)
            for view in self._followers:
                view.apply(entry)

    def follow(self, view: View) -> None:
        """Adds a view that gets only new entries, each after the front end has got it."""
        self._followers.append(view)

    def _apply(self, entry: Entry) -> None:
        for view in self._views:
            view.apply(entry)
