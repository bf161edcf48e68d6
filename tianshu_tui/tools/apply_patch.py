"""The `apply_patch` tool, which changes several files at once, all or none."""

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, ToolInput
from tianshu_tui.workspace.files.known_files import Files, Target
from tianshu_tui.workspace.files.patch_format import FilePatch, parse_patch
from tianshu_tui.workspace.files.patching import place_hunks
from tianshu_tui.workspace.files.pending_edits import PendingEdits, write_action
from tianshu_tui.workspace.files.text import Replacement


class ApplyPatchInput(ToolInput):
    """Change several files, all or none, by a *** Begin Patch envelope or a unified diff."""

    patch: str


def apply_patch(files: Files, args: ApplyPatchInput) -> Action:
    patches = parse_patch(args.patch)
    steps = [(patch, files.target(patch.path), files.target(patch.move_to or patch.path)) for patch in patches]

    def compose(draft: PendingEdits) -> None:
        for step in steps:
            _apply(draft, *step)

    moved = [source for patch, source, _ in steps if patch.move_to]
    return write_action(files, [target for _, *targets in steps for target in targets], compose, moved)


def _apply(draft: PendingEdits, patch: FilePatch, source: Target, destination: Target) -> None:
    def place(content: str) -> list[Replacement]:
        replacements = place_hunks(content, patch.hunks, source.label)
        if patch.kind == "delete" and sum(part.end - part.start for part in replacements) < len(content):
            raise ToolError(f"{source.label} holds more than the patch deletes, so nothing was changed. Read it first.")
        return replacements

    if patch.kind == "add":
        draft.write(source, "".join(line for hunk in patch.hunks for line in hunk.new))
    elif patch.hunks:
        draft.edit(source, place)
    if patch.kind == "delete":
        draft.delete(source)
    elif destination.path != source.path:
        draft.move(source, destination)
