"""The `glob` tool, which finds files by name."""

import os

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.search.globs import Glob, split_folder
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.search import Searcher, label_prefix, run_search, summarize_folders
from tianshu_tui.workspace.search.tracked import regular_files, tracked_but_ignored, with_tracked_folders

LISTED_FILES = 200


class GlobInput(ToolInput):
    """Find files, as in *.py (any depth) or src/**/*.{ts,tsx}. Skips ignored files."""

    pattern: str
    path: str = "."


def glob(files: Files, args: GlobInput) -> Action:
    # A folder in the pattern may lie outside the project, so the policy has to see it.
    start, rest = split_folder(args.pattern)
    folder = files.target(os.path.join(args.path, os.path.expanduser(start)))
    wanted = Glob(rest or "*")

    def find(searcher: Searcher, tracked: list[str]) -> Output:
        if not folder.path.is_dir():
            raise ToolError(f"{folder.label} is a file. Give a folder as the path.")
        scope = with_tracked_folders(SearchScope.of(folder.path, files.paths.project), tracked)
        walked = wanted.select(searcher.files(scope, wanted.name_filter))
        found = sorted({*walked, *regular_files(folder.path, wanted.select(tracked))})
        if not found:
            return Output("No files match. Ignored folders are searched only when path points into one.", "no files")
        prefix = label_prefix(folder)
        lines = [prefix + path for path in found[:LISTED_FILES]]
        if left_out := found[LISTED_FILES:]:
            where = summarize_folders(left_out, prefix)
            lines.append(f"[{len(left_out):,} more, in {where}. Narrow the pattern or path.]")
        return Output("\n".join(lines), pluralize(len(found), "file"))

    async def run(_: CallContext) -> Output:
        tracked = await tracked_but_ignored(folder.path)
        return await run_search(folder, lambda searcher: find(searcher, tracked))

    title = args.pattern if args.path == "." else f"{args.pattern} in {args.path}"
    return Action(title, Effects(reads=(folder.path,)), run)
