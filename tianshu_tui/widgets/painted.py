"""The base of every widget that draws its own lines."""

from textual.color import TRANSPARENT
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tianshu_tui.styles.palette import PLAIN

BLANK = Strip([], 0)


class Painted(Widget):
    """Sends the terminal only the rows that changed. It is as tall as what it draws, and takes no border or padding."""

    DEFAULT_CSS = "Painted { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Strip] = []

    def draw(self, width: int) -> list[Strip]:
        raise NotImplementedError

    def paint(self) -> None:
        # A hidden widget has no size of its own yet.
        width = self.size.width if self.display and self.size.width else self.screen.size.width
        before, self._rows = self._rows, self.draw(width)
        if len(before) != len(self._rows) or not before:
            self.resize_to(len(self._rows))
        elif changed := [
            Region(0, y, max(old.cell_length, new.cell_length), 1)
            for y, (old, new) in enumerate(zip(before, self._rows, strict=True))
            if old != new
        ]:
            self.refresh(*changed)

    def resize_to(self, height: int) -> None:
        self.display = height > 0
        if height:
            self.styles.height = height
            self.refresh()

    def on_resize(self) -> None:
        self.paint()

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual's own pass would restyle every row of every frame, for borders and tints that these do not have.
        rows = self._rows[crop.y : crop.bottom]
        rows += [BLANK] * (crop.height - len(rows))
        rows = [row.adjust_cell_length(crop.right, PLAIN).crop(crop.x, crop.right) for row in rows]
        for line_filter in self.get_line_filters():
            rows = [row.apply_filter(line_filter, TRANSPARENT) for row in rows]
        return rows
