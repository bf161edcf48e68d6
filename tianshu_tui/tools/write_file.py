"""The `write_file` tool, which creates or replaces a whole file."""

from tianshu_tui.protocol.tools import Action, ToolInput
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.files.pending_edits import write_action


class WriteFileInput(ToolInput):
    """Create a file, or replace one that you have read."""

    path: str
    content: str


def write_file(files: Files, args: WriteFileInput) -> Action:
    target = files.target(args.path)
    return write_action(files, [target], lambda draft: draft.write(target, args.content))
