"""The `write_file` tool, which creates or replaces a whole file."""

from tianshu_tui.protocol.tools import Action, ToolInput
from tianshu_tui.workspace.files.drafts import writing
from tianshu_tui.workspace.files.known_files import Files


class WriteFileInput(ToolInput):
    """Create a file, or replace one that you have read."""

    path: str
    content: str


def write_file(files: Files, args: WriteFileInput) -> Action:
    target = files.target(args.path)
    return writing(files, [target], lambda draft: draft.write(target, args.content))
