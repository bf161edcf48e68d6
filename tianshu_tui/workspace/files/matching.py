"""Finds the text that an edit replaces, or else the most similar text for the error message."""

import re
from collections import Counter, defaultdict
from difflib import get_close_matches
from heapq import nlargest
from itertools import islice
from unicodedata import normalize

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.text import Replacement

_GAP = re.compile(r"\n[ \t]*\[(?:\.\.\.|…)\][ \t]*\n")
_SHOWN_LINES = 30
_SHOWN_CHARACTERS = 3_000
_COMPARED_CHARACTERS = 200


class Mismatch(ToolError):
    """The text to replace was not found. The message quotes the file, and `cause` is the part that does not."""

    def __init__(self, cause: str, content: str, wanted: str) -> None:
        super().__init__(f"{cause} {_describe_nearest(content, wanted)}")
        self.cause = cause


def find_replacements(content: str, old: str, new: str, label: str, *, every: bool) -> list[Replacement]:
    first = content.find(old)
    if first < 0 and not every and (gap := _GAP.search(old)):
        return [_replacement_across(content, old[: gap.start() + 1], old[gap.end() - 1 :], new, label)]
    if first < 0:
        raise Mismatch(f"old_string is not in {label}, so nothing was changed.", content, old)
    starts = (match.start() for match in re.finditer(re.escape(old), content))
    if every:
        return [Replacement(start, start + len(old), new) for start in starts]
    # An overlapping second match is as ambiguous as a separate one.
    if content.find(old, first + 1) >= 0:
        lines = dict.fromkeys(str(content.count("\n", 0, start) + 1) for start in islice(starts, 8))
        raise ToolError(
            f"old_string occurs {max(2, content.count(old))} times in {label} (from line {', '.join(lines)}), so "
            "nothing was changed. Add neighbouring lines to single one out, or set replace_all."
        )
    return [Replacement(first, first + len(old), new)]


def _replacement_across(content: str, head: str, tail: str, new: str, label: str) -> Replacement:
    """The head occurs once. The tail is the first that follows it, and starts a line, so its indentation counts."""
    if not (head.strip() and tail.strip()):
        raise ToolError("Quote at least one line before [...] and one after it.")
    (start,) = find_replacements(content, head, new, label, every=False)
    last_start = end = start.end
    for part in _GAP.split(tail):
        part = part.removeprefix("\n")
        ending = "" if part.endswith("\n") else r"(?=[ \t]*$)"
        if not (found := re.compile(f"^{re.escape(part)}{ending}", re.MULTILINE).search(content, end)):
            cause = f"The whole lines after [...] do not follow the first ones in {label}, so nothing was changed."
            raise Mismatch(cause, content, part)
        last_start, end = found.span()
    unquoted = range(content.count("\n", 0, start.end) + 1, content.count("\n", 0, last_start) + 1)
    return Replacement(start.start, end, new, unquoted)


def _describe_nearest(content: str, wanted: str) -> str:
    """Returns advice for the model that quotes the lines most similar to the wanted ones."""
    lines, wanted_lines = content.split("\n"), wanted.removesuffix("\n").split("\n")
    start = _best_start([line.strip() for line in lines], [line.strip() for line in wanted_lines])
    if start is None:
        return "Nothing in it is similar; read it first."
    found = lines[start : start + len(wanted_lines)]
    differing = next((at for at, (a, b) in enumerate(zip(found, wanted_lines, strict=False)) if a != b), 0)
    skipped = max(0, differing - _SHOWN_LINES // 2)
    quoted = found[skipped : skipped + _SHOWN_LINES]
    text = "\n".join(quoted)
    # Text that is there exactly was refused for where it stands, such as in the middle of a line.
    difference = "" if wanted in "\n".join(found) else _invisible_difference(wanted, "".join(found))
    return (
        f"The nearest text{difference} is at lines "
        f"{start + skipped + 1}-{start + skipped + len(quoted)}:\n"
        f"{text[:_SHOWN_CHARACTERS]}{'…' if len(text) > _SHOWN_CHARACTERS else ''}"
    )


def _invisible_difference(wanted: str, found: str) -> str:
    wanted, found = "".join(wanted.split()), "".join(found.split())
    if wanted in found:
        return ", which differs only in whitespace,"
    if normalize("NFC", wanted) in normalize("NFC", found):
        return ", which differs in how its accents are encoded (edit around them),"
    return ""


def _best_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each wanted line votes for where the block would start. Long and rare lines count most."""
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line].append(number)
    votes: dict[int, float] = defaultdict(float)

    def vote(offset: int, line: str) -> None:
        for number in places[line][:200]:
            votes[max(0, number - offset)] += len(line) / len(places[line])

    present = [(offset, line) for offset, line in enumerate(wanted[:500]) if line]
    missing = [(offset, line) for offset, line in present if line not in places]
    for offset, line in present:
        if line in places:
            vote(offset, line)
    for offset, line in nlargest(2, missing, key=lambda item: len(item[1])):
        if similar := _most_similar(line, list(places)):
            vote(offset, similar)
    return max(votes, key=votes.__getitem__, default=None)


def _most_similar(wanted: str, lines: list[str]) -> str | None:
    """Picks candidates by shared words first, because comparing characters is slow."""
    scores: Counter[str] = Counter()
    for word in nlargest(12, sorted(set(re.findall(r"\w+", wanted))), key=len):
        containing = [line for line in lines if word in line]
        scores.update(dict.fromkeys(containing, len(lines) // max(1, len(containing))))
    candidates = [line for line, _ in scores.most_common(50)] or lines[:500]
    if superset := next((line for line in candidates if wanted in line), None):
        return superset
    heads = {line[:_COMPARED_CHARACTERS]: line for line in candidates}
    best = get_close_matches(wanted[:_COMPARED_CHARACTERS], heads, 1, 0.45)
    return heads[best[0]] if best else None
