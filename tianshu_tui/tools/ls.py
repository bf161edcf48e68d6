"""The `ls` tool, which lists one folder."""

import asyncio
import os

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, Effects, Output, ToolInput
from tianshu_tui.workspace.files.known_files import Files, Target
from tianshu_tui.workspace.files.reading import read_error

LISTED_ENTRIES = 300


class LsInput(ToolInput):
    """List one folder, ignored entries too."""

    path: str = "."


def ls(files: Files, args: LsInput) -> Action:
    folder = files.target(args.path)

    return Action(folder.label, Effects(reads=(folder.path,)), lambda _: asyncio.to_thread(_list, folder))


def _list(folder: Target) -> Output:
    folder.confirm()
    try:
        with os.scandir(folder.path) as listing:
            entries = sorted(listing, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name))
        lines = [_describe(entry) for entry in entries[:LISTED_ENTRIES]]
    except NotADirectoryError:
        raise ToolError(f"{folder.label} is not a folder. Use read_file for a file.") from None
    except OSError as error:
        raise read_error(folder, error) from None
    if len(entries) > len(lines):
        lines.append(f"[{len(entries) - len(lines):,} more. Use glob to pick among them.]")
    return Output("\n".join(lines) or "[Empty folder.]", pluralize(len(entries), "entry", "entries"))


def _describe(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return f"{entry.name} -> {os.readlink(entry)}"
    return f"{entry.name}/" if entry.is_dir() else entry.name
