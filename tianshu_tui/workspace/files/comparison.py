"""Compares two versions of a file, as hunks that can be shown and reverted one by one."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from tianshu_tui.base.text import join_limited
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.workspace.files.diffs import hunks, lines_of
from tianshu_tui.workspace.files.text import Replacement, Text, decode

COMPARED_FILE_BYTES = 2 * 2**20
MAX_NAMED_FILES = 100
TOO_LARGE = "too large to compare"
WITHHELD = "secret or denied, so not shown"
_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")

MayShow = Callable[[Path], bool]


@dataclass(frozen=True, eq=False)
class Comparison:
    path: Path
    label: str
    before: bytes | None = None  # None where there is no file.
    after: bytes | None = None
    skip_reason: str = ""  # Why the file cannot be compared, if it cannot.
    renamed_from: str = ""
    was_executable: bool = False

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Returns at least one hunk. If there are no lines to show, one empty hunk stands for the whole file."""
        if self.skip_reason:
            return [Hunk(self.label, "", self.skip_reason, revertible=False)]
        old, new = self._texts
        note = "new file" if self.before is None else "deleted" if self.after is None else ""
        note = f"renamed from {self.renamed_from}" if self.renamed_from else note
        if not (old and new):
            return [Hunk(self.label, "", f"{note}, binary" if note else "binary")]
        texts = re.split(r"(?<=\n)(?=@@ )", hunks(old.content, new.content))
        if not texts[0] and not note:
            note = "only its mode changed" if self.before == self.after else "only its line ends or encoding changed"
        return [Hunk(self.label, text, note, revertible=self.before != self.after) for text in texts]

    def unified(self) -> str:
        first = self.hunks[0]
        if not first.text:
            return f"{self.label}: {first.note}\n"
        old_name = "/dev/null" if self.before is None else f"a/{self.renamed_from or self.label}"
        new_name = "/dev/null" if self.after is None else f"b/{self.label}"
        return "".join([f"--- {old_name}\n+++ {new_name}\n", *(hunk.text for hunk in self.hunks)])

    def without_hunks(self, numbers: Collection[int]) -> bytes | None:
        """Returns the new version with those hunks reverted. Raises `UnicodeEncodeError` if they do not encode."""
        old, new = self._texts
        if not (old and new and self.hunks[0].text) or self.before is None or self.after is None:
            return self.before
        old_lines, starts = lines_of(old.content), [0, *accumulate(map(len, lines_of(new.content)))]
        replacements = []
        for number in sorted(numbers):
            was, now = line_ranges(self.hunks[number])
            old_text = "".join(old_lines[was.start : was.stop])
            replacements.append(Replacement(starts[now.start], starts[now.stop], old_text))
        return (new.replaced(replacements) if self.after else old).encode()

    @cached_property
    def _texts(self) -> tuple[Text | None, Text | None]:
        return decode(self.before or b""), decode(self.after or b"")


def line_ranges(hunk: Hunk) -> tuple[range, range]:
    """Returns the hunk's lines in the old version and in the new one, counted from 0."""
    header = _RANGES.match(hunk.text)
    assert header
    old, old_count, new, new_count = map(int, header.groups("1"))  # git leaves out a count of 1.
    old, new = old - bool(old_count), new - bool(new_count)
    return range(old, old + old_count), range(new, new + new_count)


def unified(comparisons: Sequence[Comparison]) -> str:
    return "".join(comparison.unified() for comparison in comparisons)


def shown_to_model(may_read: MayShow) -> MayShow:
    """Also hides secret files, even in bypass mode, because a diff or a commit includes them without being asked."""
    return lambda path: may_read(path) and not is_secret(path)


def join_within_limit(patches: Mapping[str, str], characters: int) -> str:
    """Joins the patches that fit and names the rest. Small ones have priority, as large ones tend to be generated."""
    shown = dict.fromkeys(patches, "")
    for label, patch in sorted(patches.items(), key=lambda item: len(item[1])):
        if len(patch) <= characters:
            shown[label] = patch
        elif len(patches) == 1:
            shown[label] = patch[:characters].rpartition("\n")[0] + "\n[Cut here. Read the file for the rest.]\n"
        characters -= len(shown[label])
    rest = [label for label, text in shown.items() if not text]
    note = f"[No room for these; ask for them by path: {join_limited(rest, MAX_NAMED_FILES)}]\n" if rest else ""
    return "".join([*shown.values(), note])
