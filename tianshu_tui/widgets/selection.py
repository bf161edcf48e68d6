"""Positions in the transcript, and the text that the mouse selects between two of them."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from tianshu_tui.styles.palette import SELECTED
from tianshu_tui.widgets.lines import Filler, Margin, SpaceWrapMarker, WrapMarker, width_of


class LinePosition(NamedTuple):
    block: int
    piece: int
    line: int


ViewRow = tuple[LinePosition, Strip]
CellPosition = tuple[LinePosition, int]  # This is a line and a column in it.


class MouseSelection:
    """The ends are positions in the transcript and not on the screen, so they survive scrolling and new output."""

    def __init__(self, cell: CellPosition) -> None:
        self.start = self.end = cell

    @property
    def first_position(self) -> LinePosition:
        return min(self.start, self.end)[0]

    def select_word(self, strip: Strip, *, whole_line: bool) -> None:
        position, cell = self.start
        for word in re.finditer(r".+" if whole_line else r"[\w./~:@+-]*\w", strip.text):
            start, end = (cell_len(strip.text[:index]) for index in word.span())
            if start <= cell < end:
                self.start, self.end = (position, start), (position, end - 1)

    def highlight(self, rows: list[ViewRow]) -> list[ViewRow]:
        if self.start == self.end:
            return rows
        return [(position, restyle(strip, *self._columns(position, strip), SELECTED)) for position, strip in rows]

    def text(self, rows: Iterable[ViewRow]) -> str:
        """Returns the selected text, unwrapped and without margins. `rows` must start at `first_position`."""
        last, parts = max(self.start, self.end)[0], []
        for position, strip in takewhile(lambda row: row[0] <= last, rows):
            wrapped = next((segment for segment in strip if isinstance(segment, WrapMarker)), None)
            parts.append("\n" if wrapped is None else " " * isinstance(wrapped, SpaceWrapMarker))
            start, end = self._columns(position, strip)
            parts.append(strip.crop(start, end).text if start < end else "")
        return "".join(parts[1:]).strip("\n")

    def _columns(self, position: LinePosition, strip: Strip) -> tuple[int, int]:
        first, last = sorted((self.start, self.end))
        if not first[0] <= position <= last[0]:
            return 0, 0
        start = _snap_to_character(strip, first[1]) if position == first[0] else 0
        end = _snap_to_character(strip, last[1] + 1, up=True) if position == last[0] else strip.cell_length
        return max(start, margin_width(strip)), min(end, text_end(strip))


def margin_width(strip: Strip) -> int:
    segments = list(strip)
    ends = (number + 1 for number, segment in enumerate(segments) if isinstance(segment, Margin | WrapMarker))
    return width_of(segments[: max(ends, default=0)])


def text_end(strip: Strip) -> int:
    return width_of([segment for segment in strip if not isinstance(segment, Filler)])


def restyle(strip: Strip, start: int, end: int, style: Style) -> Strip:
    if start >= end:
        return strip
    middle = Segment.apply_style(strip.crop(start, end), post_style=style)
    return Strip([*strip.crop(0, start), *middle, *strip.crop(end)])


def _snap_to_character(strip: Strip, cell: int, *, up: bool = False) -> int:
    """Moves a column to the edge of a character, so that a wide character is not cut in two."""
    if cell >= strip.cell_length:
        return strip.cell_length
    return cell if strip.text.startswith(strip.crop(0, cell).text) else cell + (1 if up else -1)
