"""Finds the parts of a git repository that commands may write, and those to protect because git runs or obeys them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tianshu_tui.policy import disk

_MAX_FILE_BYTES = 1 << 20


class SandboxedRepo:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._git_dir = self._common_dir = root / ".git"
        if pointer := _read_text(root / ".git").removeprefix("gitdir:").strip():
            self._git_dir = self._common_dir = disk.resolve(root / pointer)
            if self._git_dir.parent.name == "worktrees":
                self._common_dir = self._git_dir.parent.parent
        self._config = _read_text(self._common_dir / "config")
        self._is_valid = self._points_back() if pointer else not os.path.islink(self._git_dir)

    def folders(self) -> list[Path]:
        """The git folders to make writable. Those of a linked worktree or a submodule are outside the project."""
        is_repository = self._is_valid and os.path.isdir(self._common_dir / "objects")
        return [self._common_dir, self._git_dir] if is_repository else []

    def worktrees(self) -> list[Path]:
        """The records of linked worktrees. They are protected, as git would prune those whose folders are hidden."""
        with suppress(OSError):
            return list((self._common_dir / "worktrees").iterdir())
        return []

    def remote_logins(self) -> list[str]:
        """The passwords in the URLs of git's config. A token may also stand alone in the place of a user's name."""
        found = re.findall(r"https?://(?:[^/\s:@]*:([^/\s@]+)|([\w-]{32,}))@", self._config)
        return [password or token for password, token in found]

    def protected_paths(self) -> list[Path]:
        """Only existing paths can be protected, so this first creates the hooks folder and config.worktree."""
        pointer = [self.root / ".git"] if self._git_dir != self.root / ".git" else []
        with suppress(OSError):
            if self.folders():
                (self._common_dir / "hooks").mkdir(exist_ok=True)
            if self.folders() and "worktreeconfig" in self._config.lower():
                (self._git_dir / "config.worktree").touch(exist_ok=False)
        return [
            *pointer,
            *(self._common_dir / name for name in ("config", "hooks", "config.worktree")),
            *(self._git_dir / name for name in ("config.worktree", "commondir", "gitdir")),
            *(self._common_dir / path for path in self._setting("path")),
            *self.hook_folders(),
        ]

    def hook_folders(self) -> list[Path]:
        """The folders of hooks besides git's own. Projects usually commit them."""
        return [self.root / path for path in (*self._setting("hooksPath"), ".husky")]

    def remove_commondir(self) -> None:
        """Deletes a `commondir` file, which would redirect git's config. No placeholder for it would be harmless."""
        if self._is_valid:
            with suppress(OSError):
                if not os.access(self._common_dir, os.W_OK | os.X_OK):  # A command may have changed the folder's mode.
                    self._common_dir.chmod(self._common_dir.stat().st_mode | 0o700)
                (self._common_dir / "commondir").unlink()

    def _points_back(self) -> bool:
        """A command can make a `.git` file name any folder, but cannot make that folder point back."""
        if self._git_dir != self._common_dir:
            return disk.resolve(self._git_dir / _read_text(self._git_dir / "gitdir").strip()) == self.root / ".git"
        return any(disk.resolve(self._git_dir / path) == self.root for path in self._setting("worktree"))

    def _setting(self, key: str) -> list[str]:
        return list(map(os.path.expanduser, re.findall(rf'(?im)^\s*{key}\s*=\s*"?(.+?)"?\s*$', self._config)))


def _read_text(path: Path) -> str:
    return read_small(path).replace("\0", "")


def read_small(path: Path | str) -> str:
    """Returns "" unless the path is a regular file, because a command may have put a pipe in its place."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(_MAX_FILE_BYTES))
    return ""
