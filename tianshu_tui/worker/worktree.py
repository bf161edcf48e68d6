"""A task's worktree and branch, and the identities under which commits are made there."""

import asyncio
import os
import shutil
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.worker.clone import Clone
from tianshu_tui.worker.programs import try_program
from tianshu_tui.worker.remote_clone import RemoteClone
from tianshu_tui.worker.task_clone import TaskClone
from tianshu_tui.workspace.git.commands import GitError

SYNC_SECONDS = 10
AUTHOR, EMAIL = "Tianshu", "worker@tianshu.invalid"
UNFINISHED_MESSAGE = "Keep unfinished work\n"
# Running code leaves these behind, and a repository may not ignore them.
_JUNK = ("__pycache__/", ".*_cache/", ".hypothesis/", ".tox/", "*.egg-info/", ".coverage", "node_modules/", ".venv/")
_UNPUSHED = ("--branches", "--glob=refs/stash*", "--not", "--remotes")
_NEW_FILES = ("ls-files", "-z", "--others", "--exclude-standard", *(f"--exclude={name}" for name in _JUNK))


def worktrees_folder(home: Path) -> Path:
    return home / "worktrees" / "tasks"


class TaskWorktree:
    def __init__(self, transfer_clone: RemoteClone, path: Path, branch: str) -> None:
        self.transfer_clone = transfer_clone  # All of the task's worktrees share it.
        self.clone = TaskClone(transfer_clone, path)
        self.path = path
        self.branch = branch
        self._git_dir = self.clone.path / "worktrees" / path.name  # The task can rewrite its `.git` file.

    async def borrow_from(self, source: Clone) -> None:
        if not self.transfer_clone.exists:  # An existing one may hold a result that was never pushed.
            await self.transfer_clone.borrow_from(source)
        await self.clone.borrow_from(source)

    async def create(self, commit: str) -> None:
        make_private_folder(self.path.parent)
        clone = self.clone.unconfined
        await clone.git("worktree", "add", "-q", "--no-checkout", "-B", self.branch, str(self.path), commit)
        await clone.git("read-tree", "--reset", "-u", "HEAD", GIT_DIR=str(self._git_dir), GIT_WORK_TREE=str(self.path))

    async def head(self) -> str:
        return await self.git("rev-parse", "--verify", "HEAD")

    async def advance_to(self, commit: str) -> None:
        """Keeps uncommitted changes, and raises if they conflict."""
        await self.git("update-index", "-q", "--refresh")
        await self.git("read-tree", "-m", "-u", "HEAD", commit)
        await self.move_branch(commit)

    async def move_branch(self, commit: str) -> None:
        await self.git("update-ref", f"refs/heads/{self.branch}", commit)
        await self.git("symbolic-ref", "HEAD", f"refs/heads/{self.branch}")

    async def sync(self) -> None:
        """Flushes the whole file system, since any file here may be unwritten. On Windows it does nothing."""
        await asyncio.to_thread(try_program, "sync", "-f", str(self.path), seconds=SYNC_SECONDS)

    async def snapshot(self) -> tuple[str, list[str]]:
        """Writes the files as a git tree. Returns it, and the secret files whose changes it leaves out."""
        self._remove_locks()
        await self._stage()
        left_out = await self.unstage_secrets("HEAD")
        return await self.git("write-tree"), left_out

    async def live_snapshot(self) -> str:
        """Takes a snapshot without changing the index, since the agent or the owner may still be working."""
        index = self._git_dir / f"index-{os.urandom(4).hex()}"
        os.link(self._git_dir / "index", index, follow_symlinks=False)  # Git replaces an index, and never changes one.
        try:
            await self._stage(GIT_INDEX_FILE=str(index))
            await self.unstage_secrets("HEAD", None, GIT_INDEX_FILE=str(index))
            return await self.git("write-tree", GIT_INDEX_FILE=str(index))
        finally:
            index.unlink(missing_ok=True)

    def secrets_among(self, names: Iterable[str]) -> list[str]:
        """As in a local session, the file that a link such as `.env` points to is a secret too."""
        top = self.path.resolve()
        targets = {os.path.realpath(link) for link in top.iterdir() if link.is_symlink() and is_secret(Path(link.name))}
        return [name for name in names if is_secret(Path("/", name)) or str(top / name) in targets]

    async def unstage_secrets(self, commit: str, only: list[str] | None = None, /, **variables: str) -> list[str]:
        """Gives secret files in the index the content that `commit` has, and returns their names. Deletions stay."""
        git = partial(self.git, stdin=b"", **variables)
        fields = (await git("diff-index", "--cached", "-z", "--diff-filter=d", commit, "--")).split("\0")
        records = {name: record.lstrip(":").split() for record, name in zip(fields[::2], fields[1::2], strict=False)}
        if names := [name for name in self.secrets_among(records) if only is None or name in only]:
            # A record begins with the old mode, which for a new file is the zero that removes it from the index.
            entries = "".join(f"{records[name][0]} {records[name][2]}\t{name}\0" for name in names)
            await git("update-index", "-z", "--index-info", stdin=os.fsencode(entries))
        return names

    async def _stage(self, **variables: str) -> None:
        """`git add` would run git in nested repositories, with their own config."""
        git = partial(self.git, stdin=b"", **variables)
        # Removals come first, as a file may have taken a folder's place, or a folder a file's.
        if gone := await git("diff-files", "-z", "--name-only", "--diff-filter=D", "--ignore-submodules=dirty"):
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=os.fsencode(gone))
        changed = (await git(*_NEW_FILES, "--modified")).split("\0")
        names = "\0".join(name for name in changed if name and not name.endswith("/"))
        await git("update-index", "--add", "--remove", "-z", "--stdin", stdin=os.fsencode(names))

    def _remove_locks(self) -> None:
        """The agent has ended, perhaps in the middle of a git command."""
        for lock in (*self._git_dir.glob("*.lock"), self.clone.path / f"refs/heads/{self.branch}.lock"):
            lock.unlink(missing_ok=True)

    async def nested_repositories(self) -> list[str]:
        return [name for name in (await self.git(*_NEW_FILES)).split("\0") if name.endswith("/")]

    async def has_unpushed_work(self, safe: str) -> bool:
        """Whether it has anything that the remote and the commit `safe` lack."""
        try:
            return bool(
                await self.git(*_NEW_FILES, "--modified")
                or await self.git("diff-index", "--cached", "--name-only", "HEAD")
                or await self.git("rev-list", "-n1", "HEAD", *_UNPUSHED, safe, "--")
            )
        except GitError:
            return self.path.exists()

    async def unpushed_commit(self, safe: str) -> str:
        """Returns a commit of the files as they are now, or "" if the remote or the commit `safe` has them."""
        commit, tree = await self.head(), await self.live_snapshot()
        if tree != await self.git("rev-parse", f"{commit}^{{tree}}"):
            return await commit_tree(self.clone, tree, UNFINISHED_MESSAGE, commit)
        return await self.git("rev-list", "-n1", commit, "--not", "--remotes", safe, "--")

    async def bundle(self, file: Path) -> None:
        """Writes a git bundle of all that the remote lacks, with the current files as a last commit."""
        self._remove_locks()
        await self._stage()  # The bundle stays on the worker, so it holds the secret files too.
        commit = await commit_tree(self.clone, await self.git("write-tree"), UNFINISHED_MESSAGE, await self.head())
        await self.git("update-ref", "--no-deref", "HEAD", commit)
        made = self.clone.path / file.name
        await self.git("bundle", "create", "-q", str(made), "HEAD", *_UNPUSHED)
        made.replace(file)

    async def remove(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)
        await self.clone.remove()
        if not any(self.path.parent.glob(f"{self.transfer_clone.path.stem}-*")):
            await self.transfer_clone.remove()

    async def git(self, *arguments: str, stdin: bytes = b"", **variables: str) -> str:
        variables |= {"GIT_DIR": str(self._git_dir), "GIT_WORK_TREE": str(self.path)}
        return await self.clone.git(*arguments, stdin=stdin, **variables)


@cache
def fallback_identity() -> dict[str, str]:
    """Returns the variables that let an agent commit where git has no identity, as on most build servers."""
    if try_program("git", "-C", os.sep, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"):
        return {}
    return _identity(NAME=AUTHOR, EMAIL="agent@tianshu.invalid")  # `EMAIL` would mark the commits as results.


def _identity(**fields: str) -> dict[str, str]:
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in fields.items()}


async def commit_tree(clone: Clone, tree: str, message: str, *parents: str, date: str = "") -> str:
    variables = _identity(NAME=AUTHOR, EMAIL=EMAIL) | (_identity(DATE=date) if date else {})
    arguments = [word for parent in parents for word in ("-p", parent)]
    stdin = message.replace("\0", "").encode(errors="replace")
    return await clone.git("commit-tree", "--no-gpg-sign", *arguments, tree, stdin=stdin, **variables)


async def empty_commit(clone: Clone) -> str:
    """Creates the base commit for a task in an empty repository. It is the same commit on every worker."""
    return await commit_tree(clone, await clone.git("mktree"), "Begin the repository\n", date="2000-01-01T00:00:00Z")
