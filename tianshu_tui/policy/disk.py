"""The policy's only view of the machine. It looks at names and changes nothing."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tianshu_tui.policy.quiet_git import ask

MOST_FILES = 50_000
_PATIENCE_SECONDS = 2


class Disk:
    windows = os.name == "nt"  # Where the shell may be PowerShell.

    def resolve(self, path: Path) -> Path:
        return Path(os.path.realpath(path))

    def exists(self, path: Path) -> bool:
        return os.path.lexists(path)

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: Path) -> bool:
        """One that can be entered."""
        return os.path.isdir(path) and os.access(path, os.X_OK)

    def names(self, folder: Path) -> list[str]:
        return [entry.name for entry in _entries(folder)]

    def files(self, folder: Path, *, follow: bool, skip: Callable[[str], bool]) -> list[Path] | None:
        """The files below a folder, but for the folders to skip; None if there are too many."""
        found: list[Path] = []
        waiting, seen = [folder], {folder}
        while waiting:
            parent = waiting.pop()
            for entry in _entries(parent):
                if entry.is_symlink() and not follow:
                    continue
                path = parent / entry.name
                if not (os.path.isdir(path) if entry.is_symlink() else entry.is_dir()):
                    found.append(path)
                elif not skip(entry.name) and (real := self.resolve(path) if follow else path) not in seen:
                    seen.add(real)
                    waiting.append(real)
            if len(found) + len(seen) > MOST_FILES:
                return None
        return found

    def listed_by(self, words: Sequence[str], folder: Path) -> list[str] | None:
        """The NUL-separated names that git or ripgrep prints; None if it fails or takes long."""
        try:
            done = ask(folder, words[0], words[1:], _PATIENCE_SECONDS)
        except OSError:
            return None
        # Both exit with 1 when they find nothing.
        if done.returncode not in (0, 1) or done.stdout.count(b"\0") > MOST_FILES:
            return None
        return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
