"""Removes from a task's clone whatever would redirect the worker's git, on machines where git cannot be confined."""

import os
from contextlib import suppress
from pathlib import Path

from tianshu_tui.worker.clone import ALTERNATES, ALTERNATES_CONTENT


def undo_tampering(clone: Path, config: bytes) -> None:
    """It blocks."""
    # The worker runs no hooks, and a setup script may have made symlinks there.
    _remove_links(clone, skip=clone / "hooks")
    (clone / "commondir").unlink(missing_ok=True)
    restore(clone / "config", config)
    restore(clone / ALTERNATES, ALTERNATES_CONTENT)


def _remove_links(folder: Path, skip: Path) -> None:
    """Removes symlinks, which git would write through, and special files such as pipes, on which it would hang."""
    with suppress(FileNotFoundError):
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):  # Git needs less access than this search does.
            folder.chmod(0o700)
        for entry in list(os.scandir(folder)):
            if entry.is_file(follow_symlinks=False):
                continue
            if not entry.is_dir(follow_symlinks=False):
                Path(entry).unlink(missing_ok=True)
            elif Path(entry) != skip:
                _remove_links(Path(entry), skip)


def restore(file: Path, content: bytes) -> None:
    if not file.exists() or file.read_bytes() != content:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)  # A running sandbox protects this very inode, so the file must not be replaced.
