"""Draws one hunk, side by side if there is room. Only the rows that are asked for are laid out."""

from collections.abc import Iterator
from itertools import groupby, zip_longest

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.widgets.diff import DiffRow, diff_lines, diff_rows
from tianshu_tui.widgets.lines import Line
from tianshu_tui.widgets.page import side_by_side

MAX_LINE = 600


class HunkLines:
    def __init__(self, text: str, two_columns: bool) -> None:
        rows = [_truncate(row) for row in diff_rows(text, "")]
        self._digits = len(str(max((max(row.number, row.old_number) for row in rows), default=0)))
        # A file that is all new or all gone would leave one column empty.
        paired = two_columns and len({row.kind for row in rows} - {"note"}) > 1
        self.rows: list[tuple[DiffRow | None, ...]] = list(_pairs(rows)) if paired else [(row,) for row in rows]

    def lay_out(self, number: int, width: int) -> list[Line]:
        sides = self.rows[number]
        width = width if len(sides) == 1 else (width - 3) // 2
        columns = [diff_lines([row] if row else [], width, self._digits) for row in sides]
        return columns[0] if len(sides) == 1 else side_by_side(columns[0], columns[1], width)


def _pairs(rows: list[DiffRow]) -> Iterator[tuple[DiffRow | None, DiffRow | None]]:
    for unchanged, run in groupby(rows, lambda row: row.kind == " "):
        if unchanged:
            yield from ((row._replace(number=row.old_number), row) for row in run)
            continue
        old: list[DiffRow] = []
        new: list[DiffRow] = []
        for row in run:
            (new if new or row.kind == "+" else old).append(row)
        yield from zip_longest(old, new)


def _truncate(row: DiffRow) -> DiffRow:
    return row if len(row.text) <= MAX_LINE else row._replace(text=row.text[:MAX_LINE] + glyphs().ellipsis)
