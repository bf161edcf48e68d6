"""The list above the prompt: completions, earlier prompts or the keys."""

from collections.abc import Sequence
from itertools import groupby

from rich.cells import cell_len
from rich.segment import Segment
from textual.strip import Strip

from tianshu_tui.protocol.drafting import Completion
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, DIM, KEY, PLAIN
from tianshu_tui.widgets.keys import Hints, hint_spans
from tianshu_tui.widgets.line_widget import LineWidget
from tianshu_tui.widgets.lines import Line, Span, clip, justify, split_lines, width_of

ROWS = 8
RESERVED_ROWS = 7


class Menu(LineWidget):
    """The menu never has the focus, so keys still go to the prompt."""

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._items: Sequence[Completion] = ()
        self._title = ""
        self._keys: Hints = ()
        self._selectable = True
        self._index = self._top = 0
        self._page = ROWS
        self.moved = False  # The user has picked a row since the list last changed.

    @property
    def selected(self) -> Completion | None:
        return self._items[self._index] if self._items and self._selectable else None

    def show_items(self, title: str, items: Sequence[Completion], keys: Hints, *, selectable: bool = True) -> None:
        """A list that is not `selectable` is only for reading, and may fill the window."""
        self._title, self._items, self._keys, self._selectable = title, items, keys, selectable
        self._index, self._top, self.moved = 0, 0, False
        self._repaint()

    def close(self) -> None:
        if self._title:
            self.show_items("", (), ())

    def move(self, rows: int) -> None:
        if not self._selectable:
            self._top += rows * max(self._page - 1, 1)
        elif self._items:
            self._index, self.moved = (self._index + rows) % len(self._items), True
        self._repaint()

    def on_mount(self) -> None:
        self.paint()

    def draw(self, width: int) -> list[Strip]:
        if not self._title:
            return []
        room = max(self.screen.size.height - RESERVED_ROWS, 1)
        self._page = page = min(room, ROWS) if self._selectable else room
        if self._selectable:
            self._top = min(max(self._top, self._index - page + 1), self._index)
        self._top = max(min(self._top, len(self._items) - page), 0)
        shown = list(enumerate(self._items[self._top : self._top + page], self._top))
        label_widths = [cell_len(item.label) + 2 for item in self._items if item.note]
        column = min(max(label_widths, default=width), width // 2 if label_widths else width - 2)
        rows = [self._row(item, self._selectable and index == self._index, column, width) for index, item in shown]
        return [Strip(line) for line in ([], self._heading(width), *(rows or [clip([("  No match", DIM)], width)]))]

    def _repaint(self) -> None:
        if self.is_mounted:
            self.paint()

    def _heading(self, width: int) -> Line:
        rule, count = glyphs().rule, len(self._items)
        place = str(self._index + 1) if self._selectable else f"{self._top + 1}-{min(self._top + self._page, count)}"
        position = f"{place} of {count} " if count > self._page else ""
        left = clip([(f"{rule * 2} ", DIM), (f"{self._title} ", BOLD), (position, DIM)], width)
        right = split_lines([(" ", PLAIN), *hint_spans(self._keys), (f" {rule * 2}", DIM)])[0]
        return justify(left, right if width_of(left) + width_of(right) <= width else [], width, rule)

    def _row(self, item: Completion, selected: bool, column: int, width: int) -> Line:
        label = clip(_label_spans(item, selected, column) if self._selectable else [(item.label, KEY)], column)
        gap = " " * (column - width_of(label))
        note_style = DIM if self._selectable and not selected else PLAIN
        note = clip([(gap + item.note, note_style)], width - 2 - width_of(label))
        return [Segment(f"{glyphs().pointer} " if selected else "  ", KEY), *label, *(note if item.note else ())]


def _label_spans(item: Completion, selected: bool, width: int) -> list[Span]:
    """Styles the matched letters. A long label is cut near its start, since the end of a path matters most."""
    style = BOLD if selected else PLAIN
    letters = [(letter, KEY if at in item.marks else style) for at, letter in enumerate(item.label)]
    if cell_len(item.label) > width:
        head = width // 6
        tail, room = len(letters), width - cell_len(item.label[:head]) - len(glyphs().ellipsis)
        while tail > head and (room := room - cell_len(item.label[tail - 1])) >= 0:
            tail -= 1
        letters[head:tail] = [(glyphs().ellipsis, DIM)]
    return [("".join(text for text, _ in run), style) for style, run in groupby(letters, key=lambda pair: pair[1])]
