"""Text that is selected with the mouse."""

import re
from collections.abc import Iterable
from itertools import takewhile

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from tianshu_tui.styles.palette import SELECTED
from tianshu_tui.widgets.lines import Margin, Wrapped, WrappedAtSpace, width_of
from tianshu_tui.widgets.transcript import Place, Row

Spot = tuple[Place, int]  # A line, and a cell in it.


class Selection:
    """It holds on to lines of the transcript and not of the screen, so that it outlasts scrolling and new output."""

    def __init__(self, spot: Spot) -> None:
        self.start = self.end = spot

    @property
    def first_place(self) -> Place:
        return min(self.start, self.end)[0]

    def widen(self, strip: Strip, *, whole_line: bool) -> None:
        place, cell = self.start
        for word in re.finditer(r".+" if whole_line else r"[\w./~:@+-]*\w", strip.text):
            start, end = (cell_len(strip.text[:index]) for index in word.span())
            if start <= cell < end:
                self.start, self.end = (place, start), (place, end - 1)

    def mark(self, rows: list[Row]) -> list[Row]:
        if self.start == self.end:
            return rows
        return [(place, restyled(strip, *self._cells(place, strip), SELECTED)) for place, strip in rows]

    def text(self, rows: Iterable[Row]) -> str:
        """Without glyphs, bars and line numbers, and with wrapped lines made whole. `rows` start at the first place."""
        last, parts = max(self.start, self.end)[0], []
        for place, strip in takewhile(lambda row: row[0] <= last, rows):
            wrapped = next((segment for segment in strip if isinstance(segment, Wrapped)), None)
            parts.append("\n" if wrapped is None else " " * isinstance(wrapped, WrappedAtSpace))
            start, end = self._cells(place, strip)
            parts.append(strip.crop(start, end).text if start < end else "")
        return "".join(parts[1:]).strip("\n")

    def _cells(self, place: Place, strip: Strip) -> tuple[int, int]:
        first, last = sorted((self.start, self.end))
        if not first[0] <= place <= last[0]:
            return 0, 0
        start = _whole_cells(strip, first[1]) if place == first[0] else 0
        end = _whole_cells(strip, last[1] + 1, up=True) if place == last[0] else strip.cell_length
        return max(start, margin_of(strip)), end


def margin_of(strip: Strip) -> int:
    segments = list(strip)
    ends = (number + 1 for number, segment in enumerate(segments) if isinstance(segment, Margin | Wrapped))
    return width_of(segments[: max(ends, default=0)])


def restyled(strip: Strip, start: int, end: int, style: Style) -> Strip:
    if start >= end:
        return strip
    middle = Segment.apply_style(strip.crop(start, end), post_style=style)
    return Strip([*strip.crop(0, start), *middle, *strip.crop(end)])


def _whole_cells(strip: Strip, cell: int, *, up: bool = False) -> int:
    """The nearest edge of a character, as a wide one must not be cut in two."""
    if cell >= strip.cell_length:
        return strip.cell_length
    return cell if strip.text.startswith(strip.crop(0, cell).text) else cell + (1 if up else -1)
