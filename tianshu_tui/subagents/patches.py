"""Applies a subagent's patch to its parent's files, as one action that changes all of them or none."""

import re
from functools import partial

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action
from tianshu_tui.rewind.checkpoints.merging import MergeConflict, three_way_merge
from tianshu_tui.subagents.worktree import Patch, PatchEdit
from tianshu_tui.workspace.files.changes import unified_diff
from tianshu_tui.workspace.files.known_files import Files, Target
from tianshu_tui.workspace.files.pending_edits import PendingEdits, write_action


def apply_patch_action(files: Files, patch: Patch) -> Action:
    targets = [files.target(str(files.paths.project / edit.name)) for edit in patch.edits]

    def compose(draft: PendingEdits) -> None:
        for edit, target in zip(patch.edits, targets, strict=True):
            copy = patch.worktree.path / edit.name
            mode_from = Target(copy, copy, edit.name) if edit.mode_changed else None
            draft.transform(target, partial(_apply_edit, edit), mode_from)

    return write_action(files, targets, compose)


def as_diff(files: Files, patch: Patch) -> str:
    return "".join(
        unified_diff(files.label(files.paths.project / edit.name), edit.before, edit.after) for edit in patch.edits
    )


def _apply_edit(edit: PatchEdit, now: bytes | None) -> bytes | None:
    if now in (edit.before, edit.after):
        return edit.after
    try:
        if now is None or edit.before is None or edit.after is None:
            raise MergeConflict
        sides = [edit.before, edit.after]
        # Git's attributes may have given the worktree other line ends than the file on disk has.
        if (b"\r\n" in now) != (b"\r\n" in edit.before) and b"\0" not in b"".join(sides):
            sides = [re.sub(rb"\r?\n", b"\r\n" if b"\r\n" in now else b"\n", side) for side in sides]
        return three_way_merge(sides[0], sides[1], now)
    except MergeConflict:
        raise ToolError(f"It conflicts with the present {edit.name}, so nothing was changed.") from None
