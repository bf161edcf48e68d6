"""Keeps a write from dropping lines that the model has not seen, or has replaced by a placeholder."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import groupby

from tianshu_tui.base.text import join_limited
from tianshu_tui.protocol.entries import LineRanges
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.diffs import count_lines, differences, lines_of, text_differences, trim_common

_DOTS = r"(?:\.{3,}|…+)"
_COMMENT = re.compile(r"(?:\{?/\*+|<!--|//+|\#+|--|;+|%+)\s*(.*?)\s*(?:\*/\}?|-->)?")
_LEFT_OUT = re.compile(
    r"(?i)\b(rest|remain\w*|existing|previous|other|original|more|same|unchanged|omitted|snip\w*|truncated|etc|before)\b"
    r"|其余|其他|省略|不变|原有|现有"
)
# Without dots, only a comment that says nothing else counts, since real comments use these words too.
_SAYS_LEFT_OUT = re.compile(
    r"(?i)((the|all|keep) )*(rest|remainder) of( the)?( \w+){1,2}( (goes )?here)?"
    r"|((the|all|keep) )*(rest|remainder|remaining|existing|previous|other|original|everything|code)( \w+){0,4},? "
    r"(unchanged|the same|as before|as is|omitted( for brevity)?|(goes )?here)"
    r"|unchanged|same as before|omitted for brevity|(其余|其他|原有|现有|以下|省略).{0,8}(不变|省略|代码)"
)
_LINES_UNDER_BARE_DOTS = 3  # Dots alone are also Python's empty body, which may well replace a short one.


def as_ranges(numbers: Iterable[int]) -> LineRanges:
    runs = (list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return tuple((run[0][1], run[-1][1]) for run in runs)


def numbers_in(ranges: LineRanges) -> set[int]:
    return {number for first, last in ranges for number in range(first, last + 1)}


def range_text(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def known_after(old: str, new: str, known: LineRanges | None) -> LineRanges | None:
    """The model knows the lines that it knew before, at their new places, and those that it has just written."""
    if known is None:
        return None
    changes, total = [(range(0), range(0)), *text_differences(old, new)], count_lines(new)
    starts, after = [removed.start for removed, _ in changes], {at + 1 for _, added in changes for at in added}
    for number in numbers_in(known):
        removed, added = changes[bisect_left(starts, number) - 1]  # The last change that starts above or at this line.
        if number > removed.stop and (moved := number - removed.stop + added.stop) <= total:
            after.add(moved)
    return None if len(after) == total else as_ranges(after)


def refuse_unseen(label: str, old: str, dropped: Iterable[int], known: LineRanges | None) -> None:
    """`dropped` holds the numbers of the lines that would be lost."""
    if known is None:
        return
    lines, seen = lines_of(old), numbers_in(known)
    unseen = [number for number in dropped if number not in seen]
    if any(lines[number - 1].strip() for number in unseen):
        where = join_limited([range_text(*each) for each in as_ranges(unseen)], 5)
        raise ToolError(
            f"This would drop lines {where} of {label}, which you have not seen or no longer have, so nothing was "
            "written. Leave them out of the change, or get them with read_file first."
        )


def dropped_lines(old: str, new: str) -> list[int]:
    return [at + 1 for removed, _ in text_differences(old, new) for at in removed]


def refuse_placeholders(label: str, old: str, new: str) -> None:
    """A placeholder is a new line that says that code was left out, at a place where code disappears."""
    _, old_part, new_part = trim_common(old, new)
    suspects = set(filter(_lines_needed, set(_stripped_lines(new_part)).difference(_stripped_lines(old_part))))
    if not suspects:
        return
    before, after = _stripped_lines(old), _stripped_lines(new)
    if suspects.issubset(before):
        return
    kept = set(after)
    for removed, added in differences(before, after):
        lost = sum(before[at] not in kept and not _COMMENT.fullmatch(before[at]) for at in removed)
        # A diff may pair the placeholder with no removed line, so a file that shrinks counts too.
        lost = max(lost - len(added) + 1, min(lost, 1), len(before) - len(after))
        if placeholder := next((after[at] for at in added if 0 < _lines_needed(after[at]) <= lost), None):
            raise ToolError(
                f"`{placeholder}` would replace real lines of {label}, so nothing was written. Write them out, or "
                "change only your part with edit_file. To delete them, leave the placeholder out."
            )


def _stripped_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _lines_needed(line: str) -> int:
    """Returns how many lines must disappear for this one to count as their placeholder, or 0 if it never does."""
    if len(line) > 200:
        return 0
    comment = _COMMENT.fullmatch(line)
    text = (comment[1] if comment else line).strip("()[]<> ")
    if re.fullmatch(_DOTS, text):
        return 1 if line == "[...]" else _LINES_UNDER_BARE_DOTS
    if comment:
        has_dots = re.search(f"^{_DOTS}|{_DOTS}$", text) and (text[0] in ".…" or len(text.split()) <= 7)
        return int(bool((has_dots and _LEFT_OUT.search(text)) or _SAYS_LEFT_OUT.fullmatch(text.strip(".…() "))))
    return int(bool(re.fullmatch(rf"{_DOTS} [\w (),.…]+", text) and _LEFT_OUT.search(text)))
