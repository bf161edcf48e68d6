"""The `edit_file` tool, which replaces exact text in a file."""

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, ToolInput
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.files.matching import find_replacements
from tianshu_tui.workspace.files.pending_edits import PendingEdits, write_action
from tianshu_tui.workspace.files.text import with_lf


class EditFileInput(ToolInput):
    """Replace exact text, which must occur once unless replace_all."""

    path: str
    old_string: str
    new_string: str
    replace_all: bool = False


def edit_file(files: Files, args: EditFileInput) -> Action:
    old, new = with_lf(args.old_string), with_lf(args.new_string)
    if not old:
        raise ToolError("old_string is empty. Quote the text to replace, or create the file with write_file.")
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    target = files.target(args.path)

    def compose(draft: PendingEdits) -> None:
        count = draft.edit(
            target, lambda content: find_replacements(content, old, new, target.label, every=args.replace_all)
        )
        if args.replace_all:
            draft.remarks.append(f"Replaced {pluralize(count, 'occurrence')}.")

    return write_action(files, [target], compose)
