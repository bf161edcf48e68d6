"""Parses a unified diff and draws it as numbered lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, DIM, PLAIN
from tianshu_tui.styles.tints import tints
from tianshu_tui.widgets.blocks import LayOut
from tianshu_tui.widgets.diff_colours import SIGN_STYLES, colour_lines
from tianshu_tui.widgets.lexers import language_of
from tianshu_tui.widgets.lines import Line, indent, split_chunks, tint, wrap, wrap_line

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_LINE = re.compile(r".*\n|.+")


class DiffRow(NamedTuple):
    kind: str  # A line's sign, or "file", "gap" or "note".
    text: str = ""
    number: int = 0
    old_number: int = 0
    file: str = ""


class _DiffState(NamedTuple):
    old: int = 0
    old_left: int = 0
    new: int = 0
    new_left: int = 0
    hunks: int = 0
    file: str = ""


def diff_rows(diff: str, title: str) -> Iterator[DiffRow]:
    """Parses lazily, only as far as the caller reads."""
    return _parse(diff, _omitted_heading(diff, title), _DiffState(file=title))


def diff_parts(diff: str, title: str, show: Callable[[str], str] = str) -> Iterator[tuple[LayOut, str]]:
    """Splits a diff of any size into chunks, each of which can be laid out without parsing those before it."""
    omitted, start = _omitted_heading(diff, title), 0
    digits = len(str(max((_last_number(hunk) for hunk in _HUNK.finditer(diff)), default=0)))

    def lay_out(start: int, text: str, width: int) -> list[Line]:
        if start and diff[start - 1] != "\n":  # This chunk continues a very long line.
            sign = diff[diff.rfind("\n", 0, start) + 1]
            rows = [DiffRow(sign if sign in SIGN_STYLES else "note", text.removesuffix("\n").removesuffix("\r"))]
        else:
            rows = list(_parse(text, omitted, _state_at(diff, start)._replace(file=_file_at(diff, start))))
        return diff_lines([row._replace(text=show(row.text)) for row in rows], width, digits)

    for text in split_chunks(diff):
        yield partial(lay_out, start, text), text
        start += len(text)


def diff_lines(rows: Sequence[DiffRow], width: int, digits: int = 0) -> list[Line]:
    """Colouring is slow, so give it no more than a screenful. `diff_parts` splits a larger diff."""
    digits = digits or len(str(max((row.number for row in rows), default=0)))
    texts = coloured_texts(rows)
    return [line for row, text in zip(rows, texts, strict=True) for line in row_lines(row, text, width, digits)]


def coloured_texts(rows: Sequence[DiffRow]) -> list[Line]:
    texts: list[Line] = []
    for is_code, group in groupby(rows, lambda row: row.kind in SIGN_STYLES):
        run = list(group)
        if is_code:
            texts += colour_lines("".join(row.kind for row in run), [row.text for row in run], language_of(run[0].file))
        else:
            texts += [[]] * len(run)
    return texts


def row_lines(row: DiffRow, text: Line, width: int, digits: int) -> list[Line]:
    """Lays out one row, given its coloured text."""
    if row.kind == "gap":
        return wrap([(glyphs().ellipsis.rjust(digits), DIM)], width)
    if row.kind not in SIGN_STYLES:
        return wrap([(row.text, BOLD if row.kind == "file" else DIM)], width)
    signed = indent(wrap_line(text, width - digits - 3), (f"{row.kind} ", SIGN_STYLES[row.kind]), margin=False)
    background = {"+": tints().added, "-": tints().removed}.get(row.kind, PLAIN)
    return [tint(line, background, width) for line in indent(signed, (f"{row.number or '':>{digits}} ", DIM))]


def _omitted_heading(diff: str, title: str) -> str:
    """Returns the file heading to omit: a single file needs none if the title already names it."""
    return title if diff.count("\n+++ b/") <= 1 else ""


def _numbers(hunk: re.Match[str]) -> list[int]:
    return [int(number or 1) for number in hunk.groups()]


def _last_number(hunk: re.Match[str]) -> int:
    old, old_count, new, new_count = _numbers(hunk)
    return max(old + old_count, new + new_count) - 1


def _file_at(diff: str, start: int) -> str:
    name = diff.rfind("\n+++ ", 0, start) + len("\n+++ ")
    return diff[name : diff.find("\n", name)] if name >= len("\n+++ ") else ""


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


def _parse(diff: str, omitted: str, state: _DiffState) -> Iterator[DiffRow]:
    old, old_left, new, new_left, hunks, file = state
    old_name = ""
    for match in _LINE.finditer(diff):
        line = match[0].removesuffix("\r\n").removesuffix("\n")
        sign = line[:1] or " "
        # Counting is the only way to tell a removed "-- comment" from the next file's header.
        if (old_left > 0 or new_left > 0) and sign in SIGN_STYLES:
            yield DiffRow(sign, line[1:], old if sign == "-" else new, old, file)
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
            hunks, file = 0, old_name if line == "+++ /dev/null" else line[4:].removeprefix("b/")
            if (heading := _file_heading(old_name, line[4:].removeprefix("b/"))) != omitted:
                yield DiffRow("file", heading)
        elif line:
            yield DiffRow("note", line)


def _file_heading(old: str, new: str) -> str:
    if new == "/dev/null":
        return f"{old} (deleted)"
    return new if old in (new, "/dev/null", "") else f"{new} (was {old})"
