"""Draws one hunk, in one column or side by side. Only the rows that are asked for are laid out."""

from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest

from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.widgets.diff import DiffRow, coloured_texts, diff_rows, row_lines
from tianshu_tui.widgets.lines import TAB, Line
from tianshu_tui.widgets.page import side_by_side

MAX_LINE = 600
MIN_COLUMN = 56
MARGIN = 8  # A line's number and sign take about this much.
ROWS_COLOURED_TOGETHER = 60


class HunkLines:
    def __init__(self, hunk: Hunk, width: int, *, two_columns: bool) -> None:
        self._diff = diff = [_truncate(row) for row in diff_rows(hunk.text, hunk.file)]
        self._digits = len(str(max((max(row.number, row.old_number) for row in diff), default=0)))
        self._texts: dict[int, list[Line]] = {}
        # A file that is all new or all gone would leave one column empty.
        paired = two_columns and len({row.kind for row in diff} - {"note"}) > 1
        self._width = (width - 3) // 2 if paired else width
        # Each row holds an index into the diff for each of its columns.
        self.rows: list[tuple[int | None, ...]] = list(_pairs(diff)) if paired else [(at,) for at in range(len(diff))]

    def lay_out(self, number: int) -> list[Line]:
        if len(sides := self.rows[number]) == 1:
            return self._lines(sides[0])
        return side_by_side(self._lines(sides[0], is_old=True), self._lines(sides[1]), self._width)

    def _lines(self, at: int | None, *, is_old: bool = False) -> list[Line]:
        if at is None:
            return []
        row, start = self._diff[at], at - at % ROWS_COLOURED_TOGETHER
        if start not in self._texts:
            self._texts[start] = coloured_texts(self._diff[start : start + ROWS_COLOURED_TOGETHER])
        row = row._replace(number=row.old_number) if is_old else row
        return row_lines(row, self._texts[start][at - start], self._width, self._digits)


def fit_side_by_side(hunks: Iterable[Hunk], width: int) -> bool:
    """Whether two columns would wrap none of the lines that a person is likely to read."""
    column = (width - 3) // 2
    texts = (hunk.text.replace("\t", TAB) for hunk in hunks if not hunk.is_generated)
    return column >= MIN_COLUMN and all(max(map(len, text.split("\n"))) + MARGIN <= column for text in texts)


def _pairs(rows: list[DiffRow]) -> Iterator[tuple[int | None, int | None]]:
    for unchanged, run in groupby(range(len(rows)), lambda at: rows[at].kind == " "):
        if unchanged:
            yield from ((at, at) for at in run)
            continue
        old: list[int] = []
        new: list[int] = []
        for at in run:
            (new if new or rows[at].kind == "+" else old).append(at)
        yield from zip_longest(old, new)


def _truncate(row: DiffRow) -> DiffRow:
    return row if len(row.text) <= MAX_LINE else row._replace(text=row.text[:MAX_LINE] + glyphs().ellipsis)
