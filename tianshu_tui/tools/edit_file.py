"""The `edit_file` tool, which replaces exact text in a file."""

from functools import partial

from pydantic import Field

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, ToolInput
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.files.matching import Mismatch, find_replacements
from tianshu_tui.workspace.files.pending_edits import PendingEdits, write_action
from tianshu_tui.workspace.files.text import with_lf


class EditInput(ToolInput):
    old_string: str
    new_string: str
    replace_all: bool = False


class EditFileInput(ToolInput):
    """Replace exact text, which must occur once unless replace_all. In a long old_string, a line [...] stands for
    the lines between its first and last few whole lines."""

    path: str
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    edits: list[EditInput] = Field(default=[], max_length=200, description="Several, in order; all or none")


def edit_file(files: Files, args: EditFileInput) -> Action:
    edits = args.edits
    # Some models fill every optional field with an empty string.
    if args.old_string or args.new_string or not edits:
        if args.old_string is None or args.new_string is None:
            raise ToolError("Give old_string and new_string, or edits.")
        edits = [EditInput(old_string=args.old_string, new_string=args.new_string), *edits]
    if not all(edit.old_string for edit in edits):
        raise ToolError("old_string is empty. Quote the text to replace, or create the file with write_file.")
    if all(with_lf(edit.old_string) == with_lf(edit.new_string) for edit in edits):
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    target = files.target(args.path)

    def compose(draft: PendingEdits) -> None:
        for number, edit in enumerate(edits, 1):
            every, old, new = edit.replace_all or args.replace_all, with_lf(edit.old_string), with_lf(edit.new_string)
            try:
                count = draft.edit_text(
                    target, partial(find_replacements, old=old, new=new, label=target.label, every=every)
                )
            except ToolError as error:
                if len(edits) > 1:
                    which = f"Edit {number} of {len(edits)} failed, so none was made."
                    error.args = (f"{which} {error}",)
                    if isinstance(error, Mismatch):
                        error.cause = f"{which} {error.cause}"
                raise
            if every:
                draft.remarks.append(f"Replaced {pluralize(count, 'occurrence')}.")

    return write_action(files, [target], compose)
