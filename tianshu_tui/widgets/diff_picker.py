"""A picker whose preview is a diff that scrolls. It is laid out only as far as the user has scrolled."""

from collections.abc import Iterator, Sequence

from textual import events

from tianshu_tui.widgets.blocks import LayOut
from tianshu_tui.widgets.diff import diff_parts
from tianshu_tui.widgets.lines import Line
from tianshu_tui.widgets.page import is_key
from tianshu_tui.widgets.picker import Item, Picker


class DiffPicker(Picker[Item]):
    def __init__(self, heading: str, items: Sequence[Item]) -> None:
        super().__init__(heading, items)
        self._first_line = 0
        self._page = 1
        self._shown: tuple[list[Line], str, int] | None = None
        self._lines: list[Line] = []
        self._parts: Iterator[tuple[LayOut, str]] = iter(())

    def clear_line_cache(self) -> None:
        self._shown = None

    def process_key(self, key: events.Key) -> None:
        if is_key(key, "pageUp", "pageDown"):
            self._first_line += self._page if is_key(key, "pageDown") else -self._page
        else:
            super().process_key(key)

    def move(self, steps: int) -> None:
        super().move(steps)
        self._first_line = 0

    def draw_diff(self, heading: list[Line], diff: str, width: int, height: int, named: str = "") -> list[Line]:
        """`named` is the file that the heading names, which the diff then does not name again."""
        if self._shown != (heading, diff, width):
            self._shown, self._lines, self._parts = (heading, diff, width), list(heading), diff_parts(diff, named)
        while len(self._lines) < self._first_line + height and (part := next(self._parts, None)):
            self._lines += part[0](width)
        self._page = max(height, 1)
        self._first_line = max(min(self._first_line, len(self._lines) - height), 0)
        return self._lines[self._first_line : self._first_line + height]
