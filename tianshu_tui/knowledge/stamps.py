"""Detects which of a project's files have changed, without reading them."""

import os
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.threads import StopCheck
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.ripgrep import Ripgrep, RipgrepUnable
from tianshu_tui.workspace.search.scanner import Scanner


def file_stamps(project: Path, check: StopCheck, suffixes: tuple[str, ...] = ("",)) -> dict[str, int]:
    """Maps the relative path of each searchable file to a number that changes whenever the file does."""
    scope = SearchScope.of(project, project)
    try:
        paths = Ripgrep(check).files(scope, None)
    except RipgrepUnable:
        paths = Scanner(check).files(scope, None)
    found = {}
    for path in paths:
        if path.endswith(suffixes) and path.isprintable():
            with suppress(OSError):
                status = os.lstat(f"{project}/{path}")
                found[path] = hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    return found
