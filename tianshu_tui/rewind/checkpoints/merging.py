"""A three-way merge, used to revert one change in a file that has changed again since."""

from itertools import pairwise

from msgspec.structs import replace

from tianshu_tui.rewind.checkpoints.versions import FileContent, LargeContent
from tianshu_tui.workspace.files.diffs import differences, lines_of
from tianshu_tui.workspace.git.formats import LINK


class MergeConflict(Exception):
    pass


def revert_change(now: FileContent | None, before: FileContent | None, after: FileContent | None) -> FileContent | None:
    if now in (before, after):
        return before
    if not (now and before and after) or LINK in (now.mode, before.mode, after.mode):
        raise MergeConflict
    mode = before.mode if now.mode == after.mode else now.mode
    if after.data in (before.data, now.data):
        return replace(now if after.data == before.data else before, mode=mode)
    if any(isinstance(content, LargeContent) for content in (now, before, after)):
        raise MergeConflict
    return FileContent(mode, three_way_merge(after.data, before.data, now.data))


def three_way_merge(base: bytes, one: bytes, other: bytes) -> bytes:
    if base in (one, other) or one == other:
        return other if base == one else one
    if any(b"\0" in data for data in (base, one, other)):
        raise MergeConflict
    # Latin-1 maps every byte to one character and back, whatever the file's encoding.
    lines, *sides = (lines_of(data.decode("latin-1")) for data in (base, one, other))
    found = {
        (old.start, old.stop, "".join(side[new.start : new.stop]))
        for side in sides
        for old, new in differences(lines, side)
    }
    edits = sorted(found)
    for (start, stop, _), (next_start, next_stop, _) in pairwise(edits):
        # An insertion right beside the other side's change is a conflict too, because their order is unclear.
        if stop > next_start or (stop == next_start and (start == stop or next_start == next_stop)):
            raise MergeConflict
    for start, stop, text in reversed(edits):
        lines[start:stop] = [text]
    return "".join(lines).encode("latin-1")
