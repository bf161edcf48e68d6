"""The policy's read-only access to the file system. It looks at names, never at contents."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tianshu_tui.policy.quiet_git import ask

MAX_FILES = 50_000
_TIMEOUT_SECONDS = 2


class Disk:
    windows = os.name == "nt"  # On Windows the shell may be PowerShell.

    def resolve(self, path: Path) -> Path:
        return Path(os.path.realpath(path))

    def exists(self, path: Path) -> bool:
        return os.path.lexists(path)

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: Path) -> bool:
        """A folder that cannot be entered does not count."""
        return os.path.isdir(path) and os.access(path, os.X_OK)

    def names(self, folder: Path) -> list[str]:
        return [entry.name for entry in scan_folder(folder)]

    def files(self, folder: Path, *, follow: bool, skip: Callable[[str], bool]) -> list[Path] | None:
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
                elif not skip(entry.name) and (real := self.resolve(path) if follow else path) not in seen:
                    seen.add(real)
                    pending.append(real)
            if len(found) + len(seen) > MAX_FILES:
                return None
        return found

    def run_listing(self, argv: Sequence[str], folder: Path) -> list[str] | None:
        """Runs git or ripgrep and returns the NUL-separated names that it prints. None if it fails or times out."""
        try:
            result = ask(folder, argv[0], argv[1:], _TIMEOUT_SECONDS)
        except OSError:
            return None
        # Both exit with 1 when they find nothing.
        if result.returncode not in (0, 1) or result.stdout.count(b"\0") > MAX_FILES:
            return None
        return [os.fsdecode(name) for name in result.stdout.split(b"\0") if name]


def scan_folder(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
