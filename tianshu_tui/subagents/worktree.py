"""A subagent's own copy of the project, and the patch that it leaves there."""

import asyncio
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

import msgspec
from filelock import FileLock

from tianshu_tui.agent.goals.evidence import CHECK_BYPRODUCTS
from tianshu_tui.base.atomic_write import make_private_folder, write_private
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.workspace.files.drafts import EDITED_FILE_BYTES
from tianshu_tui.workspace.git.formats import split_names
from tianshu_tui.workspace.git.running import GitError, commit_named, git_without_hooks

_DEPENDENCIES = (".venv", "venv", "node_modules")  # Ignored by git, and needed to run anything.
_MOST_FILES = 500
_REGISTRIES: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()


class Edit(Value):
    name: str  # From the project's top.
    before: bytes | None
    after: bytes | None
    mode_changed: bool


class Patch(Value):
    worktree: "Worktree"
    edits: tuple[Edit, ...] = ()
    obstacle: str = ""  # Why it cannot be applied.
    has_commits: bool = False


class _Note(Value):
    version: Literal[1]
    commit: str
    is_ready: bool
    uncommitted: bytes


class Worktree:
    def __init__(self, paths: Paths, name: str, commit: str) -> None:
        self.path = _folder(paths) / name
        self._project = paths.project
        self._commit = commit
        self._originals = self.path.with_name(f"{name}.base")  # Of the files that differed from the commit.
        self._uncommitted: set[str] = set()
        self._is_ready = False
        self._note = self.path.with_name(f"{name}.json")  # There for as long as nobody has judged what it holds.
        self._lock = FileLock(self.path.with_name(f"{name}.lock"), blocking=False, thread_local=False)

    @classmethod
    def abandoned(cls, paths: Paths) -> list["Worktree"]:
        """Those of a process that was killed. It blocks."""
        found = []
        for file in _folder(paths).glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):  # A lock that is held is an OSError too.
                note = msgspec.json.decode(file.read_bytes(), type=_Note)
                worktree = cls(paths, file.stem, note.commit)
                worktree._lock.acquire()
                worktree._is_ready, worktree._uncommitted = note.is_ready, set(split_names(note.uncommitted))
                found.append(worktree)
        return found

    async def create(self) -> None:
        make_private_folder(self.path.parent)
        self._lock.acquire()
        self._save_note()
        async with _registry():
            await git_without_hooks(
                self._project, "worktree", "add", "--no-checkout", "--detach", str(self.path), self._commit
            )
        checkout = asyncio.create_task(
            git_without_hooks(self.path, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD")
        )
        try:
            listing = await git_without_hooks(self._project, "status", "--porcelain", "-z", "--no-renames", "-uall")
        finally:
            await checkout
        self._uncommitted = {line[3:].rstrip("/") for line in split_names(listing)}
        await asyncio.to_thread(self._bring_uncommitted)
        self._is_ready = True
        self._save_note()

    async def holds_work(self) -> bool:
        """For an abandoned one, in which an ignored file may be work too."""
        if not (self._is_ready and self.path.exists()):
            return False
        try:
            ignored = await git_without_hooks(self.path, "ls-files", "-z", "-oi", "--exclude-standard", "--directory")
        except GitError:
            return True
        return bool(set(split_names(ignored)) - self._uncommitted or await self.patch(()))

    def release(self) -> None:
        """From here on, nothing removes it unasked."""
        self._note.unlink(missing_ok=True)
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)
        shutil.rmtree(self._originals, ignore_errors=True)

    async def patch(self, written: Collection[Path]) -> Patch | None:
        """None if nothing has changed. `written` adds the files that git ignores."""
        try:
            tracked, untracked, head = await asyncio.gather(
                git_without_hooks(self.path, "diff", "-z", "--name-only", "--no-renames", self._commit, "--"),
                git_without_hooks(self.path, "ls-files", "-z", "--others", "--exclude-standard"),
                commit_named(self.path, "HEAD"),
            )
            by_tools = {path.relative_to(self.path).as_posix() for path in written if path.is_relative_to(self.path)}
            names = {name.rstrip("/") for name in split_names(tracked + untracked)} | self._uncommitted
            names = {name for name in names if not CHECK_BYPRODUCTS.search(f"/{name}")} | by_tools
            names = await asyncio.to_thread(lambda: {name for name in names if not self._is_as_brought(name)})
            if len(names) > _MOST_FILES:
                raise OSError(f"it changes {len(names):,} files, over the limit of {_MOST_FILES}")
            edits = tuple([edit for name in sorted(names) if (edit := await self._edit(name))])
        except (GitError, OSError) as error:
            return Patch(self, obstacle=f"Its changes cannot be read: {error}")
        has_commits = head != self._commit
        return Patch(self, edits, has_commits=has_commits) if edits or has_commits else None

    async def remove(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)
        await asyncio.to_thread(self.release)
        async with _registry():
            await git_without_hooks(self._project, "worktree", "remove", "--force", "--force", str(self.path))

    def _save_note(self) -> None:
        names = b"\0".join(map(os.fsencode, self._uncommitted))
        write_private(self._note, msgspec.json.encode(_Note(1, self._commit, self._is_ready, names)), durably=False)

    def _bring_uncommitted(self) -> None:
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
        for name in (folder.name for folder in dependencies_of(self._project)):
            if not os.path.lexists(self.path / name) and os.name != "nt":
                (self.path / name).symlink_to(self._project / name)
                _copy(self.path / name, self._originals / name)
                self._uncommitted.add(name)

    def _is_as_brought(self, name: str) -> bool:
        return name in self._uncommitted and _stamp(self.path / name) == _stamp(self._originals / name)

    async def _edit(self, name: str) -> Edit | None:
        after, is_executable = await asyncio.to_thread(_content, self.path / name)
        if name in self._uncommitted:
            before, was_executable = await asyncio.to_thread(_content, self._originals / name)
        elif (entry := await git_without_hooks(self._project, "ls-tree", self._commit, f"./{name}")).startswith(b"100"):
            before = await git_without_hooks(self._project, "cat-file", "--filters", f"{self._commit}:{name}")
            was_executable = entry.startswith(b"100755") and os.name != "nt"
        elif entry:
            raise OSError(f"{name} was not a plain file")
        else:
            before, was_executable = None, False
        mode_changed = after is not None and is_executable != was_executable
        return Edit(name, before, after, mode_changed) if mode_changed or before != after else None


def dependencies_of(project: Path) -> list[Path]:
    """A link could lead anywhere, so it is none."""
    folders = (project / name for name in _DEPENDENCIES)
    return [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]


def _folder(paths: Paths) -> Path:
    return paths.home / "worktrees" / "subagents" / slug(paths.project)


def _registry() -> asyncio.Lock:
    """Git fails if it comes across the record of a worktree that is half made or half removed."""
    return _REGISTRIES.setdefault(asyncio.get_running_loop(), asyncio.Lock())


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, destination, follow_symlinks=False)


def _stamp(path: Path) -> object:
    if path.is_symlink():
        return os.readlink(path)
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_mode, status.st_size, status.st_mtime_ns


def _content(path: Path) -> tuple[bytes | None, bool]:
    """With whether it is executable. This runs outside the sandbox, so it follows no link."""
    if not os.path.lexists(path):
        return None, False
    if path.resolve() != path or not path.is_file():
        raise OSError(f"{path.name} is not a plain file")
    if (status := path.stat()).st_size > EDITED_FILE_BYTES:
        raise OSError(f"{path.name} is over {EDITED_FILE_BYTES >> 20} MB")
    return path.read_bytes(), bool(status.st_mode & 0o100) and os.name != "nt"
