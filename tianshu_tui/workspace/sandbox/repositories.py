"""The parts of a git repository that commands write to, and those that git would later run or obey."""

import os
import re
from contextlib import suppress
from pathlib import Path

_LARGEST_FILE = 1 << 20


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top
        self._own = self._common = top / ".git"
        if pointer := _text(top / ".git").removeprefix("gitdir:").strip():
            self._own = self._common = _real(top / pointer)
            if self._own.parent.name == "worktrees":
                self._common = self._own.parent.parent
        self._config = _text(self._common / "config")
        self._is_its_own = self._points_back() if pointer else not os.path.islink(self._own)

    def folders(self) -> list[Path]:
        """A linked worktree's and a submodule's lie outside the project."""
        return [self._common, self._own] if self._is_its_own and os.path.isdir(self._common / "objects") else []

    def worktrees(self) -> list[Path]:
        """Their records. Git would prune those whose folders it cannot see."""
        with suppress(OSError):
            return list((self._common / "worktrees").iterdir())
        return []

    def guarded(self) -> list[Path]:
        """Only what exists can be guarded, so the hooks folder and a config that git would read are made, empty."""
        pointer = [self.top / ".git"] if self._own != self.top / ".git" else []
        with suppress(OSError):
            if self.folders():
                (self._common / "hooks").mkdir(exist_ok=True)
            if self.folders() and "worktreeconfig" in self._config.lower():
                (self._own / "config.worktree").touch(exist_ok=False)
        return [
            *pointer,
            *(self._common / name for name in ("config", "hooks", "config.worktree")),
            *(self._own / name for name in ("config.worktree", "commondir", "gitdir")),
            *(self.top / path for path in self._setting("hooksPath")),
            *(self._common / path for path in self._setting("path")),
            self.top / ".husky",
        ]

    def drop_redirection(self) -> None:
        """This file would have git take its config from elsewhere. Git makes none here, and no stand-in is harmless."""
        if self._is_its_own:
            with suppress(OSError):
                if not os.access(self._common, os.W_OK | os.X_OK):  # The command may have locked the folder behind it.
                    self._common.chmod(self._common.stat().st_mode | 0o700)
                (self._common / "commondir").unlink()

    def _points_back(self) -> bool:
        """A command can write a `.git` file that names any folder, but cannot make that folder agree."""
        if self._own != self._common:
            return _real(self._own / _text(self._own / "gitdir").strip()) == self.top / ".git"
        return any(_real(self._own / path) == self.top for path in self._setting("worktree"))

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
