"""A diff that scrolls in a picker. It is laid out only as far as the user has scrolled."""

from collections.abc import Iterator

from textual import events

from tianshu_tui.widgets.blocks import LayOut
from tianshu_tui.widgets.diff import diff_parts
from tianshu_tui.widgets.lines import Line
from tianshu_tui.widgets.page import is_key


class DiffPreview:
    def __init__(self) -> None:
        self.first_line = 0
        self._page = 1
        self._shown: tuple[list[Line], str, int] | None = None
        self._lines: list[Line] = []
        self._parts: Iterator[tuple[LayOut, str]] = iter(())

    def clear_line_cache(self) -> None:
        self._shown = None

    def turn_page(self, key: events.Key) -> None:
        self.first_line += self._page if is_key(key, "pageDown") else -self._page

    def draw(self, heading: list[Line], diff: str, width: int, height: int) -> list[Line]:
        if self._shown != (heading, diff, width):
            self._shown, self._lines, self._parts = (heading, diff, width), list(heading), diff_parts(diff, "")
        while len(self._lines) < self.first_line + height and (part := next(self._parts, None)):
            self._lines += part[0](width)
        self._page = max(height, 1)
        self.first_line = max(min(self.first_line, len(self._lines) - height), 0)
        return self._lines[self.first_line : self.first_line + height]
