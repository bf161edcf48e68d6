"""Reverts chosen hunks of a file on disk."""

import os
from collections.abc import Collection
from pathlib import Path

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.changes import PendingChange, check_writable, commit
from tianshu_tui.workspace.files.comparison import Comparison
from tianshu_tui.workspace.files.known_files import Target


def revert(file: Comparison, hunks: Collection[int]) -> None:
    """Raises `ToolError` and changes nothing if the file has changed since it was compared."""
    path = file.path
    try:
        change = PendingChange(Target(path, path, file.label), file.after, file.without_hunks(hunks))
        if Path(os.path.realpath(path)) != path or (path.read_bytes() if path.exists() else None) != file.after:
            raise ToolError(f"{file.label} has changed since it was shown, so it stays as it is. /diff shows it anew.")
        check_writable(change)
        commit([change])
        if file.was_executable and file.after is None:
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)
    except UnicodeEncodeError:
        raise ToolError(f"{file.label} is now in an encoding that cannot hold the old lines, so it stays.") from None
    except OSError as error:
        raise ToolError(f"Cannot revert {file.label}: {error.strerror}.") from None
