"""Emulates a terminal's screen in memory. This module imports pyte, which is slow to load, so import it late."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyte
from pyte.screens import Char, Margins, wcwidth

# pyte would print or misread these escape sequences: keyboard protocols, device strings and most private codes.
_UNKNOWN_TO_PYTE = re.compile(
    r"\x1b\[(?:[<=>][0-?]*[@-~]|\?[0-?]*(?![hlJK])[@-~]|[0-?]*[ -/]+[@-~]|[0-9;]*:[0-9;:]*m)|\x1b[P_][^\x1b]*\x1b\\"
)
_PARTIAL_SEQUENCE = re.compile(r"\x1b(?:\[[ -?]{0,64}|[P_][^\x1b]{0,256}\x1b?)?\Z")
_ALTERNATE_SCREEN = {47, 1047, 1049}
# pyte stores a private mode as its number shifted left by five bits.
_APPLICATION_KEYS, _BRACKETED_PASTE = 1 << 5, 2004 << 5


class _XtermStream(pyte.Stream):
    csi = pyte.Stream.csi | {"S": "scroll_up", "T": "scroll_down", "b": "repeat", "s": "save", "u": "restore"}


class XtermScreen(pyte.Screen):
    """Adds the xterm features that programs expect and pyte lacks."""

    def __init__(self, columns: int, rows: int, reply: Callable[[str], None]) -> None:
        """`reply` gets the answers to a program's questions, such as where the cursor is."""
        super().__init__(columns, rows)
        self.main_buffer: dict[int, Any] | None = None  # The ordinary screen, while the alternate one is shown.
        self._main_cursor = self._saved_cursor = (0, 0)
        self._reply = reply
        self._last_drawn = ""
        self._stream = _XtermStream(self)
        self._stream.use_utf8 = False  # Otherwise pyte ignores the character set in which curses draws its boxes.
        self._partial = ""

    @property
    def application_keys(self) -> bool:
        return _APPLICATION_KEYS in self.mode

    @property
    def bracketed_paste(self) -> bool:
        return _BRACKETED_PASTE in self.mode

    def feed(self, text: str) -> None:
        text = self._partial + text
        cut = partial.start() if (partial := _PARTIAL_SEQUENCE.search(text)) else len(text)
        self._partial = text[cut:]
        # pyte raises on a sequence with parameters that it does not expect, but can still be fed afterwards.
        with suppress(TypeError, ValueError, IndexError, AssertionError, UnboundLocalError):
            self._stream.feed(_UNKNOWN_TO_PYTE.sub("", text[:cut]))

    def cells(self, y: int, cursor: int = -1) -> list[Char]:
        """Returns a row up to its last visible cell. The second half of a wide character is empty."""
        row = self.buffer[y]
        cells = [row[x] for x in range(min(max(cursor, *row, -1) + 1, self.columns))]
        for x, cell in enumerate(cells):
            # A wide character fills two cells, and either may have been overwritten.
            is_intact = not (is_wide(cell) and row[x + 1].data) if cell.data else is_wide(row[x - 1])
            if not is_intact:
                cells[x] = cell._replace(data=" ")
        if cursor >= 0:
            cells[cursor] = cells[cursor]._replace(reverse=not cells[cursor].reverse)
        while cells and cells[-1] == self.default_char:
            cells.pop()
        return cells

    def write_process_input(self, data: str) -> None:
        self._reply(data)

    def fit(self, columns: int, rows: int) -> None:
        """Resizes the screen. pyte's `resize` drops the top lines even when the bottom ones are empty."""
        if (columns, rows) != (self.columns, self.lines):
            self.margins = None
            if (excess := self.cursor.y + 1 - rows) > 0:
                self.scroll_up(excess)
                self.cursor.y -= excess
            for y in [y for y in self.buffer if y >= rows]:
                del self.buffer[y]
            self.columns, self.lines, self.tabstops = columns, rows, set(range(8, columns, 8))
            self.dirty.update(range(rows))
            self.ensure_hbounds()

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE_SCREEN.intersection(modes) and self.main_buffer is None:
            self.main_buffer, self._main_cursor = dict(self.buffer), (self.cursor.y, self.cursor.x)
            self._replace_buffer({})
        super().set_mode(*modes, **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE_SCREEN.intersection(modes) and self.main_buffer is not None:
            self._replace_buffer(self.main_buffer)
            self.main_buffer, self.margins = None, None
            self._move_cursor(*self._main_cursor)
        super().reset_mode(*modes, **kwargs)

    def draw(self, data: str) -> None:
        if data.isascii() and data.isprintable():
            super().draw(data)
        else:
            for character in data:  # One by one, because pyte drops the rest after one that it cannot draw.
                if wcwidth(character) == 2 and self.cursor.x == self.columns - 1:
                    super().draw(" ")
                super().draw(character)
        self._last_drawn = data[-1:]

    def repeat(self, count: int = 1) -> None:
        self.draw(self._last_drawn * min(max(count, 1), self.columns))

    def scroll_up(self, count: int = 1) -> None:
        self._shift_rows(self._region.top, max(count, 1))

    def scroll_down(self, count: int = 1, *_: int) -> None:
        self._shift_rows(self._region.top, -max(count, 1))

    def delete_lines(self, count: int | None = None) -> None:
        """pyte's version leaves a line in place if the one that should replace it is empty."""
        if self._region.top <= self.cursor.y <= self._region.bottom:
            self._shift_rows(self.cursor.y, count or 1)
            self.carriage_return()

    def set_margins(self, top: int | None = None, bottom: int | None = None) -> None:
        super().set_margins(top or 1, bottom or self.lines)

    def save(self, *_: int) -> None:
        self._saved_cursor = (self.cursor.y, self.cursor.x)

    def restore(self, *_: int) -> None:
        self._move_cursor(*self._saved_cursor)

    @property
    def _region(self) -> Margins:
        return self.margins or Margins(0, self.lines - 1)

    def _move_cursor(self, y: int, x: int) -> None:
        self.cursor_position(y + 1, x + 1)

    def _shift_rows(self, top: int, up: int) -> None:
        span = range(top, self._region.bottom + 1)
        rows = {y - up: self.buffer.pop(y) for y in span if y in self.buffer}
        self.buffer.update((y, row) for y, row in rows.items() if y in span)
        self.dirty.update(span)

    def _replace_buffer(self, rows: dict[int, Any]) -> None:
        self.buffer.clear()
        self.buffer.update(rows)
        self.dirty.update(range(self.lines))


def is_wide(cell: Char) -> bool:
    return not cell.data.isascii() and wcwidth(cell.data[0]) == 2
