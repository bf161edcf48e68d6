"""Parses a unified diff and draws it as numbered lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BAD, BOLD, DIM, GOOD, PLAIN
from tianshu_tui.widgets.blocks import LayOut
from tianshu_tui.widgets.lines import Line, indent, split_chunks, split_lines, wrap, wrap_line

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_LINE = re.compile(r".*\n|.+")
_STYLES = {"+": GOOD, "-": BAD, " ": PLAIN}


class DiffRow(NamedTuple):
    kind: str  # A line's sign, or "file", "gap" or "note".
    text: str = ""
    number: int = 0
    old_number: int = 0


class _DiffState(NamedTuple):
    old: int = 0
    old_left: int = 0
    new: int = 0
    new_left: int = 0
    hunks: int = 0


def diff_rows(diff: str, title: str) -> Iterator[DiffRow]:
    """Parses lazily, only as far as the caller reads."""
    return _parse(diff, _omitted_heading(diff, title))


def diff_parts(diff: str, title: str, show: Callable[[str], str] = str) -> Iterator[tuple[LayOut, str]]:
    """Splits a diff of any size into chunks, each of which can be laid out without parsing those before it."""
    omitted, start = _omitted_heading(diff, title), 0
    digits = len(str(max((_last_number(hunk) for hunk in _HUNK.finditer(diff)), default=0)))

    def lay_out(start: int, text: str, width: int) -> list[Line]:
        if start and diff[start - 1] != "\n":  # This chunk continues a very long line.
            sign = diff[diff.rfind("\n", 0, start) + 1]
            rows = [DiffRow(sign if sign in _STYLES else "note", text.removesuffix("\n").removesuffix("\r"))]
        else:
            rows = list(_parse(text, omitted, _state_at(diff, start)))
        return diff_lines([row._replace(text=show(row.text)) for row in rows], width, digits)

    for text in split_chunks(diff):
        yield partial(lay_out, start, text), text
        start += len(text)


def diff_lines(rows: Sequence[DiffRow], width: int, digits: int = 0) -> list[Line]:
    digits = digits or len(str(max((row.number for row in rows), default=0)))
    lines: list[Line] = []
    for kind, text, number, _ in rows:
        if kind in _STYLES:
            style = _STYLES[kind]
            wrapped = wrap_line(split_lines([(text, style)])[0], width - digits - 3, words=False)
            lines += indent(indent(wrapped, (f"{kind} ", style), margin=False), (f"{number or '':>{digits}} ", DIM))
        elif kind == "gap":
            lines += wrap([(glyphs().ellipsis.rjust(digits), DIM)], width)
        else:
            lines += wrap([(text, BOLD if kind == "file" else DIM)], width)
    return lines


def _omitted_heading(diff: str, title: str) -> str:
    """Returns the file heading to omit: a single file needs none if the title already names it."""
    return title if diff.count("\n+++ b/") <= 1 else ""


def _numbers(hunk: re.Match[str]) -> list[int]:
    return [int(number or 1) for number in hunk.groups()]


def _last_number(hunk: re.Match[str]) -> int:
    old, old_count, new, new_count = _numbers(hunk)
    return max(old + old_count, new + new_count) - 1


def _state_at(diff: str, start: int) -> _DiffState:
    """Returns the parser's state at `start`, without parsing the text before it."""
    hunk = _HUNK.match(diff, diff.rfind("\n@@ -", 0, start) + 1, start)
    if hunk is None:
        return _DiffState()
    old, old_left, new, new_left = _numbers(hunk)
    lines, added, removed, notes, files = (
        diff.count(f"\n{sign}", hunk.end(), end)
        for sign, end in (("", start - 1), ("+", start), ("-", start), ("\\", start), ("+++ ", start))
    )
    old_read, new_read = lines - notes - added, lines - notes - removed
    in_next_file = files and old_read > old_left
    return _DiffState(old + old_read, old_left - old_read, new + new_read, new_left - new_read, int(not in_next_file))


def _parse(diff: str, omitted: str, state: _DiffState = _DiffState()) -> Iterator[DiffRow]:  # noqa: B008
    old, old_left, new, new_left, hunks = state
    old_name = ""
    for match in _LINE.finditer(diff):
        line = match[0].removesuffix("\r\n").removesuffix("\n")
        sign = line[:1] or " "
        # Counting is the only way to tell a removed "-- comment" from the next file's header.
        if (old_left > 0 or new_left > 0) and sign in _STYLES:
            yield DiffRow(sign, line[1:], old if sign == "-" else new, old)
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = _numbers(hunk)
            if hunks:
                yield DiffRow("gap")
            hunks += 1
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            hunks = 0
            if (heading := _file_heading(old_name, line[4:].removeprefix("b/"))) != omitted:
                yield DiffRow("file", heading)
        elif line:
            yield DiffRow("note", line)


def _file_heading(old: str, new: str) -> str:
    if new == "/dev/null":
        return f"{old} (deleted)"
    return new if old in (new, "/dev/null", "") else f"{new} (was {old})"
