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


class NonScrolling(Widget):
    """Skips the second layout and repaint that Textual does after each resize in case a widget needs scrollbars."""

    virtual_size = Reactive(Size(0, 0), repaint=False)


class LineWidget(NonScrolling):
    """A widget that is as tall as the rows from `draw`, and refreshes only the rows that changed.

    It takes no border or padding, so `outer_size` serves for `size`, which Textual works out at every use.
    """

    DEFAULT_CSS = "LineWidget { height: 1; }"
    wheel_lines = 3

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
        elif changed := list(_changed_regions(before, self._rows, width)):
            self.refresh(*changed)

    def clear_line_cache(self) -> None:
        """A widget that keeps the lines it has laid out overrides this."""

    def resize_to(self, height: int) -> None:
        if self.display != (height > 0):
            self.display = height > 0
        if height:
            self.styles.height = height
            self.refresh()

    def on_resize(self) -> None:
        self.paint()

    def scroll_lines(self, count: int) -> None:
        """A widget that scrolls overrides this. A positive count scrolls down."""

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-self.wheel_lines)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(self.wheel_lines)

    def render_lines(self, crop: Region) -> list[Strip]:
        return crop_rows(self._rows, crop, self)


def _changed_regions(before: list[Strip], after: list[Strip], width: int) -> Iterator[Region]:
    """Yields the changed regions as whole rows, because Textual caches escape sequences only for a whole row."""
    top = 0
    for same, rows in groupby(map(eq, before, after)):
        height = len(list(rows))
        if not same:
            yield Region(0, top, width, height)
        top += height


def crop_rows(rows: list[Strip], crop: Region, widget: Widget) -> list[Strip]:
    """Crops and filters rows. Textual's own rendering would restyle each row in each frame, for borders and tints."""
    _, top, _, height = crop
    left, right = crop.column_span
    filters = widget.get_line_filters()

    def fit(row: Strip) -> Strip:
        row = row.adjust_cell_length(right, PLAIN)
        for line_filter in filters:
            row = row.apply_filter(line_filter, TRANSPARENT)
        return row.crop(left, right) if left else row

    rows = [fit(row) for row in rows[top : top + height]]
    return rows + [fit(BLANK)] * (height - len(rows))
