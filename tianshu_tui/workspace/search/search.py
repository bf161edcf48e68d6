"""Runs a search with ripgrep if possible, and otherwise with the scanner, which gives the same results."""

import posixpath
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from tianshu_tui.base.threads import StopCheck, run_stoppable
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.known_files import Target
from tianshu_tui.workspace.files.reading import read_error
from tianshu_tui.workspace.search.ripgrep import Ripgrep, RipgrepUnable
from tianshu_tui.workspace.search.searcher import Searcher as Searcher

T = TypeVar("T")

TIMEOUT_SECONDS = 60


async def run_search(target: Target, work: Callable[[Searcher], T]) -> T:
    def search(stop_check: StopCheck) -> T:
        deadline = time.monotonic() + TIMEOUT_SECONDS

        def check() -> None:
            stop_check()
            if time.monotonic() > deadline:
                raise ToolError(f"The search of {target.label} took over {TIMEOUT_SECONDS} s. Give a narrower path.")

        target.confirm()
        try:
            target.path.stat()
        except OSError as error:
            raise read_error(target, error) from None
        try:
            return work(Ripgrep(check))
        except RipgrepUnable:
            from tianshu_tui.workspace.search.scanner import Scanner  # The regex package is slow to import.

            return work(Scanner(check))

    return await run_stoppable(search)


def label_prefix(folder: Target) -> str:
    """Returns the prefix that turns a path below the folder into a valid tool argument."""
    return "" if folder.label == "." else f"{folder.label.rstrip('/')}/"


def summarize_folders(paths: Sequence[str], prefix: str) -> str:
    """Names the folders that hold most of these sorted paths, so that the next search can be narrower."""
    common = posixpath.commonpath([posixpath.dirname(path) for path in (paths[0], paths[-1])])
    shared = len(common) + 1 if common else 0
    folders = Counter(path[: path.find("/", shared) + 1 or shared] for path in paths)
    return ", ".join(f"{prefix + folder or './'} {count:,}" for folder, count in folders.most_common(6))
