"""The parts of a git repository that commands write to, and those that git would later run or obey."""

import os
import re
from contextlib import suppress
from pathlib import Path

_LARGEST_FILE = 1 << 20


class Repository:
    def __init__(self, top: Path) -> None:
        self._top = top
        self._own = self._common = top / ".git"
        if pointer := _text(top / ".git").removeprefix("gitdir:").strip():
            self._own = self._common = _real(top / pointer)
            if self._own.parent.name == "worktrees":
                self._common = self._own.parent.parent
        self._config = _text(self._common / "config")
        self._is_sound = (self._common / "objects").is_dir() and (not pointer or self._points_back())

    def folders(self) -> list[Path]:
        """A linked worktree's and a submodule's lie outside the project."""
        return [self._common, self._own] if self._is_sound and not self._own.is_symlink() else []

    def other_worktrees(self) -> list[Path]:
        return [self._common / "worktrees"] if self._is_sound else []

    def guarded(self) -> list[Path]:
        """Only what exists can be guarded, so the hooks folder and a config that git would read are made, empty."""
        pointer = [self._top / ".git"] if self._own != self._top / ".git" else []
        if not self._is_sound:
            return pointer
        with suppress(OSError):
            (self._common / "hooks").mkdir(exist_ok=True)
            if "worktreeconfig" in self._config.lower():
                (self._own / "config.worktree").touch(exist_ok=False)
        return [
            *pointer,
            *(self._common / name for name in ("config", "hooks", "config.worktree")),
            *(self._own / name for name in ("config.worktree", "commondir", "gitdir")),
            *(self._top / path for path in self._setting("hooksPath")),
            *(self._common / path for path in self._setting("path")),
            self._top / ".husky",
        ]

    def drop_redirection(self) -> None:
        """This file would have git take its config from elsewhere. Git makes none here, and no stand-in is harmless."""
        if self._is_sound:
            with suppress(OSError):
                (self._common / "commondir").unlink()

    def _points_back(self) -> bool:
        """A command can write a `.git` file that names any folder, but cannot make that folder agree."""
        if self._own != self._common:
            return _real(self._own / _text(self._own / "gitdir").strip()) == self._top / ".git"
        return any(_real(self._own / path) == self._top for path in self._setting("worktree"))

    def _setting(self, key: str) -> list[str]:
        return list(map(os.path.expanduser, re.findall(rf'(?im)^\s*{key}\s*=\s*"?(.+?)"?\s*$', self._config)))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _text(path: Path) -> str:
    return read_small(path).replace("\0", "")


def read_small(path: Path | str) -> str:
    """Empty unless it is a regular file: a command may have left a pipe in its place."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(_LARGEST_FILE))
    return ""
