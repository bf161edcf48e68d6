"""Colours the lines of a diff: their syntax, and the words that differ between a removed line and its successor."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from tianshu_tui.styles.palette import BAD, GOOD, PLAIN
from tianshu_tui.styles.tints import tints
from tianshu_tui.widgets.code import highlight
from tianshu_tui.widgets.lines import Line, restyle_range, split_lines

MAX_LEXED_CHARACTERS = 8_000
MAX_COMPARED_WORDS = 120  # Comparing takes time that grows with the square of this.
MIN_SHARED = 0.5  # Lines that have less in common are rewritten, and marks would cover nearly all of them.
LOOK_AHEAD = 3
_WORD = re.compile(r"[A-Za-z0-9_]+|\s+|[<>=!&|+*/%-]+|.")

SIGN_STYLES = {"+": GOOD, "-": BAD, " ": PLAIN}
_Range = tuple[int, int]


def colour_lines(signs: str, texts: Sequence[str], language: str) -> list[Line]:
    """Takes consecutive lines of one hunk, with a sign for each."""
    # Without a tint, only the text's own colour can set a changed line apart.
    lines = [split_lines([(text, SIGN_STYLES[sign])])[0] for sign, text in zip(signs, texts, strict=True)]
    language = language if sum(map(len, texts)) <= MAX_LEXED_CHARACTERS else ""
    coloured = "+- " if tints().added.bgcolor else " "
    for other_side in "+-" if "-" in signs else "-":  # The old and the new version are each lexed as one text.
        side = [at for at, sign in enumerate(signs) if sign != other_side]
        if any(signs[at] in coloured for at in side):
            for at, line in zip(side, highlight("\n".join(texts[at] for at in side), language), strict=False):
                lines[at] = line if signs[at] in coloured else lines[at]
    for change in re.finditer(r"(-+)(\++)", signs):
        for at, (start, end) in _changed_words(lines, range(*change.span(1)), range(*change.span(2))):
            style = tints().added_words if signs[at] == "+" else tints().removed_words
            lines[at] = restyle_range(lines[at], start, end, style)
    return lines


def _changed_words(lines: Sequence[Line], removed: range, added: range) -> Iterator[tuple[int, _Range]]:
    """Pairs each removed line with the next added line that resembles it. Yields a line's index with each range."""
    for old in removed:
        for new in added[:LOOK_AHEAD]:
            if (differences := _differences(lines[old], lines[new])) is not None:
                yield from (mark for ranges in differences for mark in zip((old, new), ranges, strict=True))
                added = range(new + 1, added.stop)
                break


def _differences(old_line: Line, new_line: Line) -> list[tuple[_Range, _Range]] | None:
    """Returns None if the lines are too long or too unlike to compare."""
    old, new = (_WORD.findall("".join(segment.text for segment in line)) for line in (old_line, new_line))
    if max(len(old), len(new)) > MAX_COMPARED_WORDS:
        return None
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    shared = sum(len("".join(old[at : at + size]).replace(" ", "")) for at, _, size in matcher.get_matching_blocks())
    if 2 * shared < MIN_SHARED * len("".join(old + new).replace(" ", "")):
        return None
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (old, new))
    changes = (ends for tag, *ends in matcher.get_opcodes() if tag != "equal")
    return [((old_at[a], old_at[b]), (new_at[c], new_at[d])) for a, b, c, d in changes]
