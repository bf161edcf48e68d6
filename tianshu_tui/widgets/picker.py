"""A page with a list that narrows as the user types, and a preview of the current row."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from textual import events

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import DIM, KEY, PLAIN
from tianshu_tui.widgets.field import MAX_QUERY
from tianshu_tui.widgets.lines import Line, Span, clip, justify, width_of
from tianshu_tui.widgets.page import WIDE_COLUMNS, PageWidget, apply_key, input_line, is_key, rule, side_by_side

Item = TypeVar("Item")


class Picker(PageWidget, Generic[Item]):
    noun: str
    list_share: float  # This is the list's share of a wide window, where the preview is beside it.

    def __init__(self, heading: str, items: Sequence[Item]) -> None:
        super().__init__(heading)
        self.items = self.matches = items
        self.search_text = ""
        self.rows_shown = 1
        self._index = self._top = 0

    def matching(self, query: str) -> Sequence[Item]:
        raise NotImplementedError

    def row(self, item: Item, width: int) -> tuple[str, str, str]:
        """Returns the row's prefix, text and time."""
        raise NotImplementedError

    def preview(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def list_height(self, height: int) -> int:
        """Returns the list's height in a narrow window, where the preview is below it."""
        raise NotImplementedError

    @property
    def current(self) -> Item:
        return self.matches[self._index]

    def status_text(self) -> str:
        return f"{len(self.matches):,} of {len(self.items):,}"

    def body(self, width: int, height: int) -> list[Line]:
        search = [input_line("Search:", self.search_text, width), []]
        height -= len(search)
        if not self.matches:
            return [*search, clip([(f"No {self.noun} holds all of these words.", DIM)], width)]
        if width >= WIDE_COLUMNS:
            left = int(width * self.list_share)
            return search + side_by_side(self._list(left, height), self.preview(width - left - 3, height), left)
        listed = self._list(width, self.list_height(height))
        return [*search, *listed, rule(width), *self.preview(width, height - len(listed) - 1)]

    def process_key(self, key: events.Key) -> None:
        if is_key(key, "previous", "next"):
            self.move(1 if is_key(key, "next") else -1)
        elif (query := apply_key(self.search_text, key)) != self.search_text:
            self.set_query(query)

    def move(self, steps: int) -> None:
        self._index = max(min(self._index + steps, len(self.matches) - 1), 0)

    def paste(self, text: str) -> None:
        self.set_query(self.search_text + text)

    def set_query(self, query: str) -> None:
        self.search_text = query[:MAX_QUERY]
        self.matches = self.matching(self.search_text)
        self._index = self._top = 0
        self.move(0)

    def _list(self, width: int, height: int) -> list[Line]:
        self.rows_shown = height = max(height, 1)
        self._top = max(min(self._top, self._index), self._index - height + 1)
        lines = [self._line(item, width) for item in self.matches[self._top : self._top + height]]
        return lines + [[]] * (height - len(lines))

    def _line(self, item: Item, width: int) -> Line:
        prefix, text, when = self.row(item, width)
        spans: list[Span] = [(f"  {prefix}", DIM), (text, PLAIN)]
        if item is self.current:
            spans = [(f"{glyphs().pointer} {prefix}{text}", KEY)]
        right = clip([(f" {when}", DIM)], width)
        return justify(clip(spans, width - width_of(right)), right, width)
