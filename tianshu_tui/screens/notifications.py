"""Rings the bell and sends a desktop notification when the agent needs a user who is away, or has finished."""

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


class AwayNotifier:
    """The user is away if the window has lost focus or, as not every terminal reports focus, has long had no input."""

    def __init__(self, app: App[EngineClosed], driver: Driver | None) -> None:
        self._app, self._driver = app, driver
        self._last_input_at = monotonic()
        self._reports_focus = False
        self._timer: Timer | None = None

    def track_input(self, event: events.Event) -> None:
        if isinstance(event, events.AppBlur):
            self._reports_focus = True
        elif isinstance(event, events.InputEvent | events.Paste):
            self._last_input_at = monotonic()
            self._cancel_timer()

    def show(self, event: Event) -> None:
        match event:
            case ApprovalRequested():
                self._notify_when_away("Tianshu needs your approval")
            case QuestionAsked():
                self._notify_when_away("Tianshu has a question")
            case TerminalWaiting(waiting=True):
                self._notify_when_away("A command in Tianshu is waiting for input")
            case RequestWithdrawn() | TerminalWaiting():
                self._cancel_timer()
            case TurnEnded(outcome) if outcome != "interrupted":
                self._cancel_timer()
                if not self._app.app_focus or (not self._reports_focus and self._seconds_until_away <= 0):
                    self._notify("Tianshu has finished" if outcome == "done" else "Tianshu has stopped early")

    @property
    def _seconds_until_away(self) -> float:
        return self._last_input_at + AWAY_SECONDS - monotonic()

    def _notify_when_away(self, text: str) -> None:
        self._cancel_timer()
        if self._app.app_focus and (delay := self._seconds_until_away) > 0:
            self._timer = self._app.set_timer(delay, lambda: self._notify(text))
        else:
            self._notify(text)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.stop()

    def _notify(self, text: str) -> None:
        if self._driver:
            self._driver.write(f"\a{_notification(text)}")


def _notification(text: str) -> str:
    """Returns the escape sequence for a notification. `text` must be fixed, since it may show on a locked screen."""
    terminal = os.environ.get("TERM", "")
    if "kitty" in terminal:
        return f"\x1b]99;;{text}\x1b\\"
    if terminal.startswith(("foot", "rxvt")):
        return f"\x1b]777;notify;Tianshu;{text}\x1b\\"
    program = os.environ.get("TERM_PROGRAM") or os.environ.get("LC_TERMINAL")
    return f"\x1b]9;{text}\x1b\\" if program in ("iTerm.app", "iTerm2", "WezTerm", "ghostty") else ""
