"""A unified diff as numbered lines."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BAD, BOLD, DIM, GOOD, PLAIN
from tianshu_tui.widgets.lines import Line, indent, split_lines, wrap, wrap_line

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_STYLES = {"+": GOOD, "-": BAD, " ": PLAIN}


class Row(NamedTuple):
    kind: str  # A line's sign, or "file", "gap" or "note".
    text: str = ""
    number: int = 0
    old_number: int = 0


def diff_rows(diff: str, title: str) -> list[Row]:
    """A lone file goes unnamed if the title above it says the same."""
    rows = list(_parse(diff))
    files = [row for row in rows if row.kind == "file"]
    return rows[1:] if files == rows[:1] == [Row("file", title)] else rows


def diff_lines(rows: Sequence[Row], width: int, digits: int = 0) -> list[Line]:
    digits = digits or len(str(max((row.number for row in rows), default=0)))
    lines: list[Line] = []
    for kind, text, number, _ in rows:
        if kind in _STYLES:
            style = _STYLES[kind]
            wrapped = wrap_line(split_lines([(text, style)])[0], width - digits - 3, words=False)
            lines += indent(indent(wrapped, (f"{kind} ", style)), (f"{number:>{digits}} ", DIM))
        elif kind == "gap":
            lines += wrap([(glyphs().ellipsis.rjust(digits), DIM)], width)
        else:
            lines += wrap([(text, BOLD if kind == "file" else DIM)], width)
    return lines


def _parse(diff: str) -> Iterator[Row]:
    old = new = old_left = new_left = hunks = 0
    old_name = ""
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        sign = line[:1] or " "
        # Counting is the only way to tell a removed "-- comment" from the next file's header.
        if (old_left > 0 or new_left > 0) and sign in _STYLES:
            yield Row(sign, line[1:], old if sign == "-" else new, old)
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if hunks:
                yield Row("gap")
            hunks += 1
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            hunks = 0
            yield Row("file", _file_heading(old_name, line[4:].removeprefix("b/")))
        elif line:
            yield Row("note", line)


def _file_heading(old: str, new: str) -> str:
    if new == "/dev/null":
        return f"{old} (deleted)"
    return new if old in (new, "/dev/null") else f"{new} (was {old})"
