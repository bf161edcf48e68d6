"""A task's worktree and branch."""

import asyncio
import os
import shutil
from functools import partial
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.worker.clone import Clone
from tianshu_tui.worker.programs import attempt
from tianshu_tui.worker.remote_clone import RemoteClone
from tianshu_tui.worker.task_clone import TaskClone
from tianshu_tui.workspace.git.running import GitError

SYNC_SECONDS = 10
AUTHOR, EMAIL = "Tianshu", "worker@tianshu.invalid"
# What running the code leaves behind, in a repository that has not thought to ignore it.
_LITTER = ("__pycache__/", ".*_cache/", ".hypothesis/", ".tox/", "*.egg-info/", ".coverage", "node_modules/", ".venv/")
_UNPUSHED = ("--branches", "--glob=refs/stash*", "--not", "--remotes")
_NEW_FILES = ("ls-files", "-z", "--others", "--exclude-standard", *(f"--exclude={name}" for name in _LITTER))


def worktrees_folder(home: Path) -> Path:
    return home / "worktrees" / "tasks"


class Worktree:
    def __init__(self, courier: RemoteClone, path: Path, branch: str) -> None:
        self.courier = courier  # One for all of the task's worktrees.
        self.clone = TaskClone(courier, path)
        self.path = path
        self.branch = branch
        self._record = self.clone.path / "worktrees" / path.name  # Its `.git` file may lie.

    async def borrow_from(self, cache: Clone) -> None:
        if not self.courier.exists:  # One that a kept worktree has kept may hold a result that was never pushed.
            await self.courier.borrow_from(cache)
        await self.clone.borrow_from(cache)

    async def create(self, commit: str) -> None:
        make_private_folder(self.path.parent)
        clone = self.clone.untouched
        await clone.git("worktree", "add", "-q", "--no-checkout", "-B", self.branch, str(self.path), commit)
        await clone.git("read-tree", "--reset", "-u", "HEAD", GIT_DIR=str(self._record), GIT_WORK_TREE=str(self.path))

    async def head(self) -> str:
        return await self.git("rev-parse", "--verify", "HEAD")

    async def advance_to(self, commit: str) -> None:
        """Keeps what is uncommitted, and raises if that is in the way."""
        await self.git("update-index", "-q", "--refresh")
        await self.git("read-tree", "-m", "-u", "HEAD", commit)
        await self.move_branch(commit)

    async def move_branch(self, commit: str) -> None:
        await self.git("update-ref", f"refs/heads/{self.branch}", commit)
        await self.git("symbolic-ref", "HEAD", f"refs/heads/{self.branch}")

    async def sync(self) -> None:
        """The whole file system, since any file here may be newer than the disk's copy. Windows has no such program."""
        await asyncio.to_thread(attempt, "sync", "-f", str(self.path), seconds=SYNC_SECONDS)

    async def snapshot(self) -> str:
        """The files as a tree. `git add` would start git in nested repositories, on their own config."""
        # The agent has ended, perhaps in the middle of a git command.
        for lock in (*self._record.glob("*.lock"), self.clone.path / f"refs/heads/{self.branch}.lock"):
            lock.unlink(missing_ok=True)
        return await self._write_tree()

    async def glimpse(self) -> str:
        """A snapshot that leaves the index alone, since the agent is at work."""
        index = self._record / f"index-{os.urandom(4).hex()}"
        os.link(self._record / "index", index, follow_symlinks=False)  # Git replaces an index, and never changes one.
        try:
            return await self._write_tree(GIT_INDEX_FILE=str(index))
        finally:
            index.unlink(missing_ok=True)

    async def _write_tree(self, **variables: str) -> str:
        git = partial(self.git, stdin=b"", **variables)
        # Removals come first, as a file may have taken a folder's place, or a folder a file's.
        if gone := await git("diff-files", "-z", "--name-only", "--diff-filter=D", "--ignore-submodules=dirty"):
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=os.fsencode(gone))
        changed = (await git(*_NEW_FILES, "--modified")).split("\0")
        names = "\0".join(name for name in changed if name and not name.endswith("/"))
        await git("update-index", "--add", "--remove", "-z", "--stdin", stdin=os.fsencode(names))
        return await git("write-tree")

    async def nested_repositories(self) -> list[str]:
        return [name for name in (await self.git(*_NEW_FILES)).split("\0") if name.endswith("/")]

    async def holds_work(self, safe: str) -> bool:
        """Whether it has anything that the remote and the commit `safe` lack."""
        try:
            return bool(
                await self.git(*_NEW_FILES, "--modified")
                or await self.git("diff-index", "--cached", "--name-only", "HEAD")
                or await self.git("rev-list", "-n1", "HEAD", *_UNPUSHED, safe, "--")
            )
        except GitError:
            return self.path.exists()

    async def bundle(self, file: Path) -> None:
        """All that the remote lacks, with the files as they are now in a last commit."""
        commit = await commit_tree(self.clone, await self.snapshot(), "Keep unfinished work\n", await self.head())
        await self.git("update-ref", "--no-deref", "HEAD", commit)
        made = self.clone.path / file.name
        await self.git("bundle", "create", "-q", str(made), "HEAD", *_UNPUSHED)
        made.replace(file)

    async def remove(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)
        await self.clone.remove()
        if not any(self.path.parent.glob(f"{self.courier.path.stem}-*")):
            await self.courier.remove()

    async def git(self, *words: str, stdin: bytes = b"", **variables: str) -> str:
        variables |= {"GIT_DIR": str(self._record), "GIT_WORK_TREE": str(self.path)}
        return await self.clone.git(*words, stdin=stdin, **variables)


async def commit_tree(clone: Clone, tree: str, message: str, *parents: str, date: str = "") -> str:
    identity = {"NAME": AUTHOR, "EMAIL": EMAIL} | ({"DATE": date} if date else {})
    variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    words = [word for parent in parents for word in ("-p", parent)]
    stdin = message.replace("\0", "").encode(errors="replace")
    return await clone.git("commit-tree", "--no-gpg-sign", *words, tree, stdin=stdin, **variables)


async def empty_commit(clone: Clone) -> str:
    """What a task in an empty repository begins at. It is the same commit on every worker."""
    return await commit_tree(clone, await clone.git("mktree"), "Begin the repository\n", date="2000-01-01T00:00:00Z")
