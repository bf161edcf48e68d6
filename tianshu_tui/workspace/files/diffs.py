"""Line diffs in close to linear time. `difflib` alone takes minutes on a large file with many changes."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from io import StringIO
from itertools import takewhile
from operator import eq

Difference = tuple[range, range]  # Old lines, and the new lines in their place.

_DIFFLIB_LIMIT = 40_000  # The largest product of old and new line counts that is left to difflib.
_MARGIN = 100
_BLOCK_CHARACTERS = 4096


def lines_of(text: str) -> list[str]:
    """Splits text into lines that keep their ends. Unlike `splitlines`, it does not split at a form feed or U+2028."""
    return StringIO(text, newline="\n").readlines()


def count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def trim_common(old: str, new: str) -> tuple[int, str, str]:
    """Cuts off most of the lines with which both texts start and end. Returns how many were cut at the start too."""
    size, shortest, head, tail = _BLOCK_CHARACTERS, min(len(old), len(new)), 0, 0
    while head + size <= shortest and old[head : head + size] == new[head : head + size]:
        head += size
    while head + tail + size <= shortest and old.endswith(new[-tail - size : len(new) - tail], 0, len(old) - tail):
        tail += size
    # A block stays on each side, in which the diff may still shift a change.
    start = old.rfind("\n", 0, max(head - size, 0)) + 1
    end = old.find("\n", len(old) - tail + size) + 1 or len(old)
    return old.count("\n", 0, start), old[start:end], new[start : end + len(new) - len(old)]


def text_differences(old: str, new: str) -> list[Difference]:
    """Only the part around the changes is split into lines, so that a small edit of a large file is cheap."""
    skipped, old, new = trim_common(old, new)
    return [
        (range(gone.start + skipped, gone.stop + skipped), range(come.start + skipped, come.stop + skipped))
        for gone, come in differences(lines_of(old), lines_of(new))
    ]


def differences(old: Sequence[str], new: Sequence[str]) -> list[Difference]:
    found: list[Difference] = []
    old_at = new_at = head = _common_lines(old, new)
    tail = min(_common_lines(reversed(old), reversed(new)), len(old) - head, len(new) - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    anchors = [(head + left, head + right) for left, right in _find_anchors(old[head:old_end], new[head:new_end])]
    for old_anchor, new_anchor in [*anchors, (old_end, new_end)]:
        if old_anchor > old_at or new_anchor > new_at:
            found += _diff_between_anchors(old, new, range(old_at, old_anchor), range(new_at, new_anchor))
        old_at, new_at = old_anchor + 1, new_anchor + 1
    return found


def hunks(old_text: str, new_text: str, context: int = 3) -> str:
    """Returns a unified diff without its file headers."""
    old, new = lines_of(old_text), lines_of(new_text)
    groups: list[list[Difference]] = []
    for difference in differences(old, new):
        if not groups or difference[0].start - groups[-1][-1][0].stop > 2 * context:
            groups.append([])
        groups[-1].append(difference)
    lines = (line for group in groups for line in _hunk(old, new, group, context))
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _hunk(old: Sequence[str], new: Sequence[str], group: list[Difference], context: int) -> Iterator[str]:
    (old_first, new_first), (old_last, new_last) = group[0], group[-1]
    ahead, behind = min(context, old_first.start), min(context, len(old) - old_last.stop)
    at = old_first.start - ahead
    old_span = _format_range(at, old_last.stop + behind)
    new_span = _format_range(new_first.start - ahead, new_last.stop + behind)
    yield f"@@ -{old_span} +{new_span} @@\n"
    for removed, added in group:
        yield from (f" {line}" for line in old[at : removed.start])
        yield from (f"-{old[number]}" for number in removed)
        yield from (f"+{new[number]}" for number in added)
        at = removed.stop
    yield from (f" {line}" for line in old[at : at + behind])


def _format_range(start: int, stop: int) -> str:
    return f"{start + 1 if stop > start else start},{stop - start}"


def _common_lines(old: Iterable[str], new: Iterable[str]) -> int:
    """Counts the common leading lines, less a margin in which the diff may still shift a change."""
    return max(0, sum(takewhile(bool, map(eq, old, new))) - _MARGIN)


def _find_anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Returns the longest ordered sequence of lines that occur once on each side, as patience diff does."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: number for number, line in enumerate(new) if in_new[line] == 1 and in_old[line] == 1}
    pairs = [(number, places[line]) for number, line in enumerate(old) if line in places]
    tails: list[int] = []
    lengths = []
    for _, place in pairs:
        length = bisect_left(tails, place)
        tails[length : length + 1] = [place]
        lengths.append(length)
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _diff_between_anchors(old: Sequence[str], new: Sequence[str], left: range, right: range) -> list[Difference]:
    while left and right and old[left[0]] == new[right[0]]:
        left, right = left[1:], right[1:]
    while left and right and old[left[-1]] == new[right[-1]]:
        left, right = left[:-1], right[:-1]
    if not left and not right:
        return []
    if 1 < len(left) * len(right) <= _DIFFLIB_LIMIT:
        matcher = SequenceMatcher(None, old[left.start : left.stop], new[right.start : right.stop], autojunk=False)
        return [(left[a:b], right[c:d]) for kind, a, b, c, d in matcher.get_opcodes() if kind != "equal"]
    if len(left) != len(right):
        return [(left, right)]
    found: list[Difference] = []
    for at in (at for at in range(len(left)) if old[left[at]] != new[right[at]]):
        start = found.pop()[0].start - left.start if found and found[-1][0].stop == left[at] else at
        found.append((left[start : at + 1], right[start : at + 1]))
    return found
