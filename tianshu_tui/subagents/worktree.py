"""A git worktree for one subagent, and the patch of what it changed there."""

import asyncio
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self
from weakref import WeakKeyDictionary

import msgspec
from filelock import FileLock

from tianshu_tui.agent.goals.evidence import CHECK_BYPRODUCTS
from tianshu_tui.base.atomic_write import make_private_folder, write_private
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.rewind.checkpoints.git_files import git_folders
from tianshu_tui.workspace.dependencies import FOLDER_NAMES, dependency_folders, mirror
from tianshu_tui.workspace.files.pending_edits import MAX_EDIT_BYTES
from tianshu_tui.workspace.git.commands import GitError, git_without_hooks, resolve_commit
from tianshu_tui.workspace.git.formats import split_names

_MAX_FILES = 500
_GIT_LOCKS: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()


class PatchEdit(Value):
    name: str  # Relative to the project's root.
    before: bytes | None
    after: bytes | None
    mode_changed: bool


class Patch(Value):
    worktree: "SubagentWorktree"
    edits: tuple[PatchEdit, ...] = ()
    obstacle: str = ""  # Why it cannot be applied.
    has_commits: bool = False


class _WorktreeState(Value):
    version: Literal[1]
    commit: str
    is_ready: bool
    uncommitted: bytes


class SubagentWorktree:
    def __init__(self, paths: Paths, name: str, commit: str) -> None:
        self.path = _folder(paths) / name
        self.dependencies: list[Path] = []  # The project's folders that the worktree links to.
        self._project = paths.project
        self._commit = commit
        self._originals = self.path.with_name(f"{name}.base")  # Holds the uncommitted files as they were copied in.
        self._uncommitted: set[str] = set()
        self._is_ready = False
        self._state_file = self.path.with_name(f"{name}.json")  # Exists until it is removed or handed to the user.
        self._lock = FileLock(self.path.with_name(f"{name}.lock"), blocking=False, thread_local=False)

    @classmethod
    def abandoned(cls, paths: Paths) -> list[Self]:
        """Returns and locks the worktrees that a killed process has left. It blocks."""
        found = []
        for file in _folder(paths).glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):  # A lock that is held is an OSError too.
                state = msgspec.json.decode(file.read_bytes(), type=_WorktreeState)
                worktree = cls(paths, file.stem, state.commit)
                worktree._lock.acquire()
                worktree._is_ready, worktree._uncommitted = state.is_ready, set(split_names(state.uncommitted))
                found.append(worktree)
        return found

    async def create(self) -> None:
        make_private_folder(self.path.parent)
        self._lock.acquire()
        self._save_state()
        async with _git_lock():
            add = ("worktree", "add", "--no-checkout", "--detach", str(self.path), self._commit)
            await git_without_hooks(self._project, *add)
        checkout = asyncio.create_task(
            git_without_hooks(self.path, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
        )
        try:
            listing = await git_without_hooks(self._project, "status", "--porcelain", "-z", "--no-renames", "-uall")
            untracked = await git_without_hooks(self._project, "ls-files", "-z", "--others", "--directory")
        finally:
            await checkout
        # Windows needs special rights for links, and a folder that is checked out already is tracked.
        folders = [] if os.name == "nt" else dependency_folders(self._project, split_names(untracked))
        folders = [name for name in folders if not os.path.lexists(self.path / name)]
        inside = tuple(f"{name}/" for name in folders)
        self._uncommitted = {line[3:].rstrip("/") for line in split_names(listing) if not line.startswith(inside, 3)}
        await asyncio.to_thread(self._copy_uncommitted)
        for name in folders:
            if (self.path / name).parent.resolve() == (self.path / name).parent:
                await asyncio.to_thread(mirror, self._project, self.path, name)
                self.dependencies.append(self._project / name)
        self._is_ready = True
        self._save_state()

    async def holds_work(self) -> bool:
        """Whether an abandoned worktree has changes. New ignored files count too."""
        if not (self._is_ready and self.path.exists()):
            return False
        try:
            ignored = await git_without_hooks(self.path, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
        except GitError:
            return True
        new = {name for name in split_names(ignored) if not set(name.split("/")) & set(FOLDER_NAMES)}
        return bool(new - self._uncommitted or await self.patch(()))

    def shared_git_state(self) -> list[str]:
        """Lists what it shares with the user's repository and no checkpoint covers. A commit needs only `objects`."""
        shared = git_folders(self._project)[1]
        paths = [path for path in shared.glob("*") if path.name not in ("objects", "worktrees")]
        return [str(path) for path in (*paths, shared / "objects/pack") if path.suffix != ".lock"]

    def release(self) -> None:
        """Hands the worktree to the user: it is no longer cleaned up automatically."""
        self._state_file.unlink(missing_ok=True)
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)
        shutil.rmtree(self._originals, ignore_errors=True)

    async def patch(self, written: Collection[Path]) -> Patch | None:
        """Returns None if nothing has changed. `written` names the tools' files, which count even if ignored."""
        try:
            tracked, untracked, head = await asyncio.gather(
                git_without_hooks(self.path, "diff", "-z", "--name-only", "--no-renames", self._commit, "--"),
                git_without_hooks(self.path, "ls-files", "-z", "--others", "--exclude-standard"),
                resolve_commit(self.path, "HEAD"),
            )
            by_tools = {path.relative_to(self.path).as_posix() for path in written if path.is_relative_to(self.path)}
            names = {name.rstrip("/") for name in split_names(tracked + untracked)} | self._uncommitted
            names = {name for name in names if not CHECK_BYPRODUCTS.search(f"/{name}")} | by_tools
            names = await asyncio.to_thread(lambda: {name for name in names if not self._is_unchanged_copy(name)})
            if len(names) > _MAX_FILES:
                raise OSError(f"it changes {len(names):,} files, over the limit of {_MAX_FILES}")
            edits = tuple([edit for name in sorted(names) if (edit := await self._edit(name))])
        except (GitError, OSError) as error:
            return Patch(self, obstacle=f"Its changes cannot be read: {error}")
        has_commits = head != self._commit
        return Patch(self, edits, has_commits=has_commits) if edits or has_commits else None

    async def remove(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)
        await asyncio.to_thread(self.release)
        async with _git_lock():
            await git_without_hooks(self._project, "worktree", "remove", "--force", "--force", str(self.path))

    def _save_state(self) -> None:
        names = b"\0".join(map(os.fsencode, self._uncommitted))
        state = _WorktreeState(1, self._commit, self._is_ready, names)
        write_private(self._state_file, msgspec.json.encode(state), durably=False)

    def _copy_uncommitted(self) -> None:
        # All removals come first, as a file may have taken a folder's place.
        for name in self._uncommitted:
            if (stale := self.path / name).parent.resolve() != stale.parent:
                continue
            if stale.is_symlink() or stale.is_file():
                stale.unlink()
            elif (self._project / name).is_file() or (self._project / name).is_symlink():
                shutil.rmtree(stale, ignore_errors=True)
        for name in self._uncommitted:
            source = self._project / name
            if source.parent.resolve() == source.parent and (source.is_symlink() or source.is_file()):
                _copy(source, self._originals / name)
                _copy(self._originals / name, self.path / name)

    def _is_unchanged_copy(self, name: str) -> bool:
        return name in self._uncommitted and _signature(self.path / name) == _signature(self._originals / name)

    async def _edit(self, name: str) -> PatchEdit | None:
        after, is_executable = await asyncio.to_thread(_read_file, self.path / name)
        if name in self._uncommitted:
            before, was_executable = await asyncio.to_thread(_read_file, self._originals / name)
        elif (entry := await git_without_hooks(self._project, "ls-tree", self._commit, f"./{name}")).startswith(b"100"):
            before = await git_without_hooks(self._project, "cat-file", "--filters", f"{self._commit}:{name}")
            was_executable = entry.startswith(b"100755") and os.name != "nt"
        elif entry:
            raise OSError(f"{name} was not a plain file")
        else:
            before, was_executable = None, False
        mode_changed = after is not None and is_executable != was_executable
        return PatchEdit(name, before, after, mode_changed) if mode_changed or before != after else None


def _folder(paths: Paths) -> Path:
    return paths.home / "worktrees" / "subagents" / slug(paths.project)


def _git_lock() -> asyncio.Lock:
    """Worktrees are added and removed one at a time, because git fails when it sees a half-made one."""
    return _GIT_LOCKS.setdefault(asyncio.get_running_loop(), asyncio.Lock())


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, destination, follow_symlinks=False)


def _signature(path: Path) -> object:
    if path.is_symlink():
        return os.readlink(path)
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_mode, status.st_size, status.st_mtime_ns


def _read_file(path: Path) -> tuple[bytes | None, bool]:
    """Returns the bytes and whether the file is executable. It runs outside the sandbox, so follows no link."""
    if not os.path.lexists(path):
        return None, False
    if path.resolve() != path or not path.is_file():
        raise OSError(f"{path.name} is not a plain file")
    if (status := path.stat()).st_size > MAX_EDIT_BYTES:
        raise OSError(f"{path.name} is over {MAX_EDIT_BYTES >> 20} MB")
    return path.read_bytes(), bool(status.st_mode & 0o100) and os.name != "nt"
