"""Keeps a folder for each repository, with a cached clone whose objects the tasks' clones beside it share."""

import asyncio
import hashlib
import re
import shutil
import time
from collections import defaultdict
from pathlib import Path
from weakref import WeakValueDictionary

from tianshu_tui.base.text import without_password
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.clone import CACHE_FOLDER, Clone
from tianshu_tui.worker.connection import worker_folder
from tianshu_tui.worker.git_login import url_without_login
from tianshu_tui.worker.remote_clone import DEFAULT_BRANCH, RemoteClone
from tianshu_tui.worker.worktree import worktrees_folder

MAX_UNUSED_SECONDS = 30 * 24 * 3600
# A task's clone may need an object that the cache no longer refers to.
_GC_SETTINGS = ("auto=6700", "autoDetach=false", "pruneExpire=never", "cruftPacks=true", "packRefs=false")


def clones_folder(home: Path) -> Path:
    return worker_folder(home) / "repos"


def repository_folder(home: Path, url: str) -> Path:
    short = re.sub(r"[^\w.-]", "", without_password(url).rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40]
    return clones_folder(home) / f"{short}-{hashlib.sha256(url_without_login(url).encode()).hexdigest()[:12]}"


class CachedClone(RemoteClone):
    def __init__(self, path: Path, url: str, lock: asyncio.Lock) -> None:
        super().__init__(path, url)
        self._lock = lock
        self._fetches_started = self._last_fetched = 0

    async def fetch(self) -> None:
        """Callers that arrive during a fetch share the next fetch."""
        asked_after = self._fetches_started
        async with self._lock:
            if self._last_fetched <= asked_after:
                self._fetches_started += 1
                await super().fetch()
                self._last_fetched = self._fetches_started

    async def resolve(self, base: str) -> str:
        """Returns the commit that a task starts from, or "" if the repository has no commits."""
        names = [f"refs/remotes/origin/{base}", f"refs/tags/{base}"] if base else [DEFAULT_BRANCH]
        if re.fullmatch(r"[0-9a-f]{7,64}", base):
            names.append(base)
        for name in names:
            if commit := await self.resolve_commit(name):
                return commit
        if base:
            raise TianshuError(
                f"{self.name} has no branch, tag or commit {base!r}. Check the task's base, or push it first."
            )
        branches = await self.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin")
        if any(not branch.startswith("tianshu/") for branch in branches.split()):
            raise TianshuError(f"{self.name} has no default branch. Name a branch as the task's base.")
        return ""


class CloneCache:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._locks = defaultdict[Path, asyncio.Lock](asyncio.Lock)  # URLs that differ in their login share a folder.
        self._in_use = WeakValueDictionary[str, CachedClone]()

    async def fetch_clone(self, url: str) -> CachedClone:
        folder = repository_folder(self._home, url)
        cache = self._in_use.setdefault(url, CachedClone(folder / CACHE_FOLDER, url, self._locks[folder]))
        await cache.fetch()
        return cache

    async def prune(self) -> None:
        for path in list(clones_folder(self._home).glob(f"*/{CACHE_FOLDER}")):
            async with self._locks[folder := path.parent]:
                if time.time() - path.stat().st_mtime > MAX_UNUSED_SECONDS and not self._has_worktrees(folder):
                    await asyncio.to_thread(_remove, folder)
                    continue
            await Clone(path).run(*(arg for pair in _GC_SETTINGS for arg in ("-c", f"gc.{pair}")), "gc", "--auto", "-q")

    def _has_worktrees(self, folder: Path) -> bool:
        return any(any(worktrees_folder(self._home).glob(f"{clone.stem}-*")) for clone in folder.glob("*.git"))


def _remove(folder: Path) -> None:
    for config in folder.glob("*.config"):  # These go first, so that a half-removed clone counts as missing.
        config.unlink()
    shutil.rmtree(folder, ignore_errors=True)
