"""The policy's read-only access to the file system. It looks at names, never at contents."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tianshu_tui.policy.git_launcher import other_program, without_hooks

MAX_FILES = 50_000
_TIMEOUT_SECONDS = 2


def resolve(path: Path) -> Path:
    return Path(os.path.realpath(path))


def exists(path: Path) -> bool:
    return os.path.lexists(path)


def is_folder(path: Path) -> bool:
    """A folder that cannot be entered does not count."""
    return os.path.isdir(path) and os.access(path, os.X_OK)


def files(folder: Path, *, follow: bool, skip: Callable[[str], bool]) -> list[Path] | None:
    """Lists the files under a folder, except in subfolders that `skip` matches. None if there are too many."""
    found: list[Path] = []
    pending, seen = [folder], {folder}
    while pending:
        parent = pending.pop()
        for entry in scan_folder(parent):
            if entry.is_symlink() and not follow:
                continue
            path = parent / entry.name
            if not (os.path.isdir(path) if entry.is_symlink() else entry.is_dir()):
                found.append(path)
            elif not skip(entry.name) and (real := resolve(path) if follow else path) not in seen:
                seen.add(real)
                pending.append(real)
        if len(found) + len(seen) > MAX_FILES:
            return None
    return found


def run_listing(argv: Sequence[str], folder: Path) -> list[str] | None:
    """Runs git or ripgrep and returns the NUL-separated names that it prints. None if it fails or times out."""
    program, *args = argv
    try:
        launch = without_hooks(folder, args) if program == "git" else other_program(program, folder, args)
        result = launch.run_blocking(_TIMEOUT_SECONDS)
    except OSError:
        return None
    # Both exit with 1 when they find nothing.
    if result.status not in (0, 1) or result.output.count(b"\0") > MAX_FILES:
        return None
    return [os.fsdecode(name) for name in result.output.split(b"\0") if name]


def scan_folder(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
