"""Calls a user who is away when the agent needs them, or has finished."""

import os
from time import monotonic

from textual import events
from textual.app import App
from textual.driver import Driver
from textual.timer import Timer

from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.events import (
    ApprovalRequested,
    EngineClosed,
    Event,
    QuestionAsked,
    RequestWithdrawn,
    TerminalWaiting,
)

AWAY_SECONDS = 20.0


class Attention:
    """Away means that the window is not in front or, since not every terminal tells, that no key has come for long."""

    def __init__(self, app: App[EngineClosed], driver: Driver | None) -> None:
        self._app, self._driver = app, driver
        self._seen_at = monotonic()
        self._tells_focus = False
        self._later: Timer | None = None

    def notice(self, event: events.Event) -> None:
        if isinstance(event, events.AppBlur):
            self._tells_focus = True
        elif isinstance(event, events.InputEvent | events.Paste):
            self._seen_at = monotonic()
            self._never_mind()

    def show(self, event: Event) -> None:
        match event:
            case ApprovalRequested():
                self._call("Tianshu needs your approval")
            case QuestionAsked():
                self._call("Tianshu has a question")
            case TerminalWaiting(waiting=True):
                self._call("A command in Tianshu is waiting for input")
            case RequestWithdrawn() | TerminalWaiting():
                self._never_mind()
            case TurnEnded(outcome) if outcome != "interrupted":
                self._never_mind()
                if not self._app.app_focus or (not self._tells_focus and self._patience <= 0):
                    self._ring("Tianshu has finished" if outcome == "done" else "Tianshu has stopped early")

    @property
    def _patience(self) -> float:
        return self._seen_at + AWAY_SECONDS - monotonic()

    def _call(self, words: str) -> None:
        self._never_mind()
        if self._app.app_focus and (patience := self._patience) > 0:
            self._later = self._app.set_timer(patience, lambda: self._ring(words))
        else:
            self._ring(words)

    def _never_mind(self) -> None:
        if self._later:
            self._later.stop()
            self._later = None

    def _ring(self, words: str) -> None:
        if self._driver:
            self._driver.write(f"\a{_notification(words)}")


def _notification(words: str) -> str:
    """The words are always our own: a notification may show on a locked screen."""
    terminal = os.environ.get("TERM", "")
    if "kitty" in terminal:
        return f"\x1b]99;;{words}\x1b\\"
    if terminal.startswith(("foot", "rxvt")):
        return f"\x1b]777;notify;Tianshu;{words}\x1b\\"
    program = os.environ.get("TERM_PROGRAM") or os.environ.get("LC_TERMINAL")
    return f"\x1b]9;{words}\x1b\\" if program in ("iTerm.app", "iTerm2", "WezTerm", "ghostty") else ""
