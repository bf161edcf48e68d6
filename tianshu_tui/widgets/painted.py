"""The base of every widget that draws its own lines."""

from collections.abc import Iterator
from itertools import groupby
from operator import eq

from textual.color import TRANSPARENT
from textual.geometry import Region, Size
from textual.reactive import Reactive
from textual.strip import Strip
from textual.widget import Widget

from tianshu_tui.styles.palette import PLAIN

BLANK = Strip([], 0)


class Unscrolled(Widget):
    """Whenever a widget's size changes, Textual lays it out and draws it a second time, in case it needs scrollbars."""

    virtual_size = Reactive(Size(0, 0), repaint=False)


class Painted(Unscrolled):
    """Sends the terminal only the rows that changed. It is as tall as what it draws.

    It takes no border or padding, so `outer_size` serves for `size`, which Textual works out at every use.
    """

    DEFAULT_CSS = "Painted { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Strip] = []

    def draw(self, width: int) -> list[Strip]:
        raise NotImplementedError

    def paint(self) -> None:
        # A hidden widget has no size of its own yet.
        width = (self.display and self.outer_size.width) or self.screen.outer_size.width
        before, self._rows = self._rows, self.draw(width)
        if len(before) != len(self._rows) or (self.display and not before):
            self.resize_to(len(self._rows))
        elif changed := list(_changes(before, self._rows, width)):
            self.refresh(*changed)

    def resize_to(self, height: int) -> None:
        if self.display != (height > 0):
            self.display = height > 0
        if height:
            self.styles.height = height
            self.refresh()

    def on_resize(self) -> None:
        self.paint()

    def render_lines(self, crop: Region) -> list[Strip]:
        return as_shown(self._rows, crop, self)


def _changes(before: list[Strip], after: list[Strip], width: int) -> Iterator[Region]:
    """Whole rows, whose escape sequences Textual keeps: a part of one would be worked out anew as it scrolls."""
    top = 0
    for same, rows in groupby(map(eq, before, after)):
        height = len(list(rows))
        if not same:
            yield Region(0, top, width, height)
        top += height


def as_shown(rows: list[Strip], crop: Region, widget: Widget) -> list[Strip]:
    """Textual's own pass would restyle every row of every frame, for borders and tints that these do not have."""
    _, top, _, height = crop
    left, right = crop.column_span
    filters = widget.get_line_filters()

    def shown(row: Strip) -> Strip:
        row = row.adjust_cell_length(right, PLAIN)
        for line_filter in filters:
            row = row.apply_filter(line_filter, TRANSPARENT)
        return row.crop(left, right) if left else row

    rows = [shown(row) for row in rows[top : top + height]]
    return rows + [shown(BLANK)] * (height - len(rows))
