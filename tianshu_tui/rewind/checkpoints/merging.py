"""Taking a change out of a file that has changed again since."""

from itertools import pairwise

from tianshu_tui.rewind.checkpoints.versions import Content
from tianshu_tui.workspace.files.diffs import differences, lines_of
from tianshu_tui.workspace.git.formats import LINK


class Overlap(Exception):
    pass


def without_change(now: Content | None, before: Content | None, after: Content | None) -> Content | None:
    if now in (before, after):
        return before
    if not (now and before and after) or LINK in (now.mode, before.mode, after.mode):
        raise Overlap
    return Content(before.mode if now.mode == after.mode else now.mode, merged(after.data, before.data, now.data))


def merged(base: bytes, one: bytes, other: bytes) -> bytes:
    if base in (one, other) or one == other:
        return other if base == one else one
    if any(b"\0" in data for data in (base, one, other)):
        raise Overlap
    # Latin-1 gives every byte back as it was.
    lines, *sides = (lines_of(data.decode("latin-1")) for data in (base, one, other))
    found = {
        (old.start, old.stop, "".join(side[new.start : new.stop]))
        for side in sides
        for old, new in differences(lines, side)
    }
    edits = sorted(found)
    for (start, stop, _), (next_start, next_stop, _) in pairwise(edits):
        # Lines that were put in right beside the other side's change have no clear place.
        if stop > next_start or (stop == next_start and (start == stop or next_start == next_stop)):
            raise Overlap
    for start, stop, text in reversed(edits):
        lines[start:stop] = [text]
    return "".join(lines).encode("latin-1")
