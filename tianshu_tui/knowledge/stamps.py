"""Telling which of a project's files have changed, without reading them."""

import os
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.threads import StopCheck
from tianshu_tui.workspace.search.ignoring import Scope
from tianshu_tui.workspace.search.ripgrep import Ripgrep
from tianshu_tui.workspace.search.search import RipgrepUnable


def stamps(project: Path, check: StopCheck, endings: tuple[str, ...] = ("",)) -> dict[str, int]:
    """For each file that a search would look at, by its path in the project, a number that changes when it does."""
    scope = Scope.of(project, project)
    try:
        paths = Ripgrep(check).files(scope, None)
    except RipgrepUnable:
        from tianshu_tui.workspace.search.scanner import Scanner

        paths = Scanner(check).files(scope, None)
    found = {}
    for path in paths:
        if path.endswith(endings) and path.isprintable():
            with suppress(OSError):
                status = os.lstat(f"{project}/{path}")
                found[path] = hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    return found
