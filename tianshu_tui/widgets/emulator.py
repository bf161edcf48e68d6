"""Emulates a terminal and returns its screen as styled lines. This module imports pyte, so import it late."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from typing import Any

from pyte.screens import Char
from rich.color import ANSI_COLOR_NAMES
from rich.style import Style

from tianshu_tui.base.terminal_screen import XtermScreen
from tianshu_tui.widgets.lines import Line, clip


class Emulator:
    def __init__(self, columns: int, rows: int, reply: Callable[[str], None]) -> None:
        """`reply` gets the answers to a program's questions, such as where the cursor is."""
        self._screen = _NewlineScreen(columns, rows, reply)
        self._lines: dict[int, Line] = {}

    @property
    def full_screen(self) -> bool:
        """Some programs, such as top, take the whole screen without switching to the alternate one."""
        return self._screen.main_buffer is not None or (self.application_keys and self._screen.cleared)

    @property
    def application_keys(self) -> bool:
        return self._screen.application_keys

    @property
    def bracketed_paste(self) -> bool:
        return self._screen.bracketed_paste

    def resize(self, columns: int, rows: int) -> None:
        self._screen.fit(columns, rows)

    def feed(self, text: str, *, raw: bool = False) -> None:
        self._screen.raw = raw
        self._screen.feed(text)

    def lines(self, *, cursor: bool = False) -> list[Line]:
        """Returns every row for a full-screen program, and otherwise the rows down to the last that is not empty."""
        screen = self._screen
        self._lines.update((y, self._line(y)) for y in screen.dirty)
        screen.dirty.clear()
        lines = [self._lines.get(y, []) for y in range(screen.lines)]
        if cursor and not screen.cursor.hidden:
            lines[screen.cursor.y] = self._line(screen.cursor.y, min(screen.cursor.x, screen.columns - 1))
        while lines and not lines[-1] and not self.full_screen:
            lines.pop()
        return lines

    def _line(self, y: int, cursor: int = -1) -> Line:
        runs = groupby(self._screen.cells(y, cursor), key=lambda cell: cell[1:])
        return clip((("".join(cell.data for cell in run), _style(attrs)) for attrs, run in runs), self._screen.columns)


class _NewlineScreen(XtermScreen):
    """Adds a carriage return to each line feed, because a command's PTY has output processing turned off."""

    raw = False
    cleared = False

    def linefeed(self) -> None:
        self.index()
        # A program's settings are read late, so they may not be those under which it printed its earlier lines.
        if not (self.raw and (self.main_buffer is not None or self.cleared)):
            self.carriage_return()

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        self.cleared |= how == 2 or (how, self.cursor.x, self.cursor.y) == (0, 0, 0)
        super().erase_in_display(how)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        was_alternate = self.main_buffer is not None
        super().reset_mode(*modes, **kwargs)
        if was_alternate and self.main_buffer is None:
            self.cleared = False


@lru_cache(maxsize=512)
def _style(attrs: tuple[str | bool, ...]) -> Style:
    cell = Char(" ", *attrs)  # type: ignore[arg-type]
    return Style(
        color=_colour(cell.fg),
        bgcolor=_colour(cell.bg),
        bold=cell.bold,
        italic=cell.italics,
        underline=cell.underscore,
        strike=cell.strikethrough,
        reverse=cell.reverse,
    )


def _colour(name: str) -> str | None:
    if re.fullmatch("[0-9a-f]{6}", name):
        return f"#{name}"
    name = name.replace("brown", "yellow").replace("bright", "bright_")
    return name if name in ANSI_COLOR_NAMES else None
