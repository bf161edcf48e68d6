"""Emulates a terminal's screen and scrollback, and gives them as the rows that the web page draws."""

from collections import deque
from collections.abc import Callable
from itertools import groupby, islice
from typing import Any

from pyte.screens import Char

from tianshu_tui.base.terminal_screen import XtermScreen, is_wide
from tianshu_tui.base.values import Value

HISTORY_ROWS = 2000
_EFFECTS = Char._fields[3:]


class StyledRun(Value, array_like=True):
    text: str
    cells: int
    colour: str  # A name of pyte's, or six hexadecimal digits.
    background: str
    effects: tuple[str, ...]


Row = list[StyledRun]


class Frame(Value):
    """What has changed for one viewer."""

    rows: list[Row | None]  # An unchanged row is None.
    scrolled: list[Row]
    history: int  # How many of the scrolled rows to keep.
    cursor: tuple[int, int]
    cursor_hidden: bool
    full_screen: bool
    application_keys: bool
    bracketed_paste: bool


class Display(XtermScreen):
    def __init__(self, columns: int, rows: int, reply: Callable[[str], None]) -> None:
        super().__init__(columns, rows, reply)
        self.history: deque[Row] = deque(maxlen=HISTORY_ROWS)
        self.scrolled = 0
        self._rows: dict[int, Row] = {}

    def rows(self) -> list[Row]:
        self._rows.update((y, self._row(y)) for y in self.dirty if y < self.lines)
        self.dirty.clear()
        return [self._rows.get(y, []) for y in range(self.lines)]

    def index(self) -> None:
        if self.cursor.y == self._region.bottom:
            self.scroll_up()
        else:
            super().index()

    def scroll_up(self, count: int = 1) -> None:
        if self.main_buffer is None and self._region.top == 0:
            leaving = range(min(max(count, 1), self._region.bottom + 1))
            self.history.extend(map(self._row, leaving))
            self.scrolled += len(leaving)
        super().scroll_up(count)

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        if how == 3:
            self.history.clear()
        else:
            super().erase_in_display(how)

    def _row(self, y: int) -> Row:
        """Any character but ASCII is a run of its own, because a browser's fonts give it any width they like."""
        runs = []
        placed = ((x, cell) for x, cell in enumerate(self.cells(y)) if cell.data)
        for _, group in groupby(placed, key=lambda at: at[1][1:] if at[1].data.isascii() else at[0]):
            cells = [cell for _, cell in group]
            first, text = cells[0], "".join(cell.data for cell in cells)
            effects = tuple(effect for effect in _EFFECTS if getattr(first, effect))
            runs.append(StyledRun(text, len(cells) + is_wide(first), first.fg, first.bg, effects))
        return runs


class FrameTracker:
    """Remembers what one viewer has been sent, so that a slow viewer skips frames and delays nobody."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._rows: dict[int, Row] = {}
        self._scrolled = 0

    def next_frame(self) -> Frame:
        display, rows = self._display, self._display.rows()
        known = max(len(display.history) - (display.scrolled - self._scrolled), 0)
        changed = [None if row == self._rows.get(y) else row for y, row in enumerate(rows)]
        self._rows, self._scrolled = dict(enumerate(rows)), display.scrolled
        return Frame(
            rows=changed,
            scrolled=list(islice(display.history, known, None)),
            history=len(display.history),
            cursor=(min(display.cursor.x, display.columns - 1), display.cursor.y),
            cursor_hidden=display.cursor.hidden,
            full_screen=display.main_buffer is not None,
            application_keys=display.application_keys,
            bracketed_paste=display.bracketed_paste,
        )
