"""Finds where each hunk of a patch belongs in a file."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.diffs import lines_of
from tianshu_tui.workspace.files.matching import Mismatch
from tianshu_tui.workspace.files.patch_format import PatchHunk
from tianshu_tui.workspace.files.text import Replacement


def place_hunks(content: str, hunks: Sequence[PatchHunk], label: str) -> list[Replacement]:
    """Trailing whitespace may differ, but indentation may not: the added lines would then be wrong too."""
    lines = lines_of(content)
    finder = _HunkFinder(lines, {line.rstrip() for hunk in hunks for line in hunk.old})
    placed = []
    cursor = drift = 0
    for number, hunk in enumerate(hunks, 1):
        start = finder.find(hunk, cursor, drift, f"Nothing was changed: hunk {number} for {label}")
        cursor = start + len(hunk.old)
        drift = drift if hunk.position is None else start - hunk.position
        placed.append((start, cursor, hunk))
    placed.sort(key=lambda place: place[:2])
    if any(before[1] > after[0] for before, after in pairwise(placed)):
        raise ToolError(f"Nothing was changed: two hunks for {label} overlap. Join them into one.")
    offsets = [0, *accumulate(map(len, lines[: max((end for _, end, _ in placed), default=0)]))]
    return [Replacement(offsets[start], offsets[end], _new_text(hunk, lines, start)) for start, end, hunk in placed]


class _HunkFinder:
    def __init__(self, lines: list[str], sought: set[str]) -> None:
        self._lines = lines
        self._trimmed = list(map(str.rstrip, lines))
        self._places = defaultdict(list)
        for number, line in enumerate(self._trimmed):
            if line in sought:
                self._places[line].append(number)

    def find(self, hunk: PatchHunk, cursor: int, drift: int, subject: str) -> int:
        """Returns the line at which the hunk starts. An error's message begins with `subject`."""
        anchored = self._find_anchors(hunk.anchors, cursor, subject)
        if not hunk.old:
            if hunk.position is not None:
                return max(0, min(hunk.position + drift, len(self._lines)))
            return len(self._lines) if anchored is None or hunk.at_end else anchored + 1
        starts = self._matches(hunk.old)
        if hunk.at_end:
            starts = [start for start in starts if start + len(hunk.old) == len(self._lines)]
        if anchored is not None:
            starts = [start for start in starts if start >= anchored][:1] or starts
        elif hunk.position is not None and hunk.position + drift in starts:
            return hunk.position + drift
        starts = [start for start in starts if start >= cursor] or starts
        if not starts:
            raise Mismatch(f"{subject} does not match.", "".join(self._lines), "".join(hunk.old))
        starts = [start for start in starts if self._lines[start : start + len(hunk.old)] == hunk.old] or starts
        if len(starts) > 1:
            numbers = ", ".join(str(start + 1) for start in starts[:8])
            raise ToolError(f"{subject} fits in {len(starts)} places (from line {numbers}). Add context lines.")
        return starts[0]

    def _find_anchors(self, anchors: list[str], cursor: int, subject: str) -> int | None:
        """A later hunk may name again the class or function that an earlier one was in."""
        found = None
        for anchor in anchors:
            matches = [at for at, line in enumerate(self._trimmed) if anchor in line and (found is None or at > found)]
            matches = [at for at in matches if self._trimmed[at].lstrip() == anchor] or matches
            if not matches:
                raise ToolError(f"{subject} follows '@@ {anchor}', but there is no such line. Copy one from the file.")
            found = next((at for at in matches if at >= cursor), matches[-1])
        return found

    def _matches(self, old: list[str]) -> list[int]:
        wanted = [line.rstrip() for line in old]
        rarest = min(range(len(wanted)), key=lambda at: len(self._places[wanted[at]]))
        starts = (place - rarest for place in self._places[wanted[rarest]] if place >= rarest)
        return [start for start in starts if self._trimmed[start : start + len(wanted)] == wanted]


def _new_text(hunk: PatchHunk, lines: list[str], start: int) -> str:
    """Context comes from the file. A file without a final line end stays so, unless the patch says otherwise."""
    pieces, at = [], start
    for mark, text in hunk.lines:
        if mark != "-":
            pieces.append(text if mark == "+" else lines[at].removesuffix("\n") + "\n" * text.endswith("\n"))
        at += mark != "+"
    new = "".join(pieces)
    explicit = any(not text.endswith("\n") for _, text in hunk.lines)
    if at < len(lines) or not lines or lines[-1].endswith("\n") or explicit:
        return new
    return ("" if hunk.old else "\n") + new.removesuffix("\n")
