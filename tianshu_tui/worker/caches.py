"""A folder for each repository: the cached clone, and beside it the tasks' clones, which borrow its objects."""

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
from tianshu_tui.worker.clone import CACHE, Clone
from tianshu_tui.worker.connection import worker_folder
from tianshu_tui.worker.login import address_of
from tianshu_tui.worker.remote_clone import DEFAULT_BRANCH, RemoteClone
from tianshu_tui.worker.worktree import worktrees_folder

UNUSED_SECONDS = 30 * 24 * 3600
# A task's clone may need an object that the cache no longer refers to.
_PACKING = ("gc.auto=6700", "gc.autoDetach=false", "gc.pruneExpire=never", "gc.cruftPacks=true", "gc.packRefs=false")


def clones_folder(home: Path) -> Path:
    return worker_folder(home) / "repos"


def repository_folder(home: Path, url: str) -> Path:
    short = re.sub(r"[^\w.-]", "", without_password(url).rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40]
    return clones_folder(home) / f"{short}-{hashlib.sha256(address_of(url).encode()).hexdigest()[:12]}"


class Cache(RemoteClone):
    def __init__(self, path: Path, url: str, lock: asyncio.Lock) -> None:
        super().__init__(path, url)
        self._lock = lock
        self._fetches_begun = self._last_fetched = 0

    async def fetch(self) -> None:
        """Tasks that ask while one fetch is under way share the next."""
        asked_after = self._fetches_begun
        async with self._lock:
            if self._last_fetched <= asked_after:
                self._fetches_begun += 1
                await super().fetch()
                self._last_fetched = self._fetches_begun

    async def resolve(self, base: str) -> str:
        """The commit that a task begins at. Empty in a repository that has none."""
        names = [f"refs/remotes/origin/{base}", f"refs/tags/{base}"] if base else [DEFAULT_BRANCH]
        if re.fullmatch(r"[0-9a-f]{7,64}", base):
            names.append(base)
        for name in names:
            if commit := await self.commit_named(name):
                return commit
        if base:
            raise TianshuError(f"{self.name} has no branch, tag or commit {base!r}. Check --base, or push it first.")
        branches = await self.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin")
        if any(not branch.startswith("tianshu/") for branch in branches.split()):
            raise TianshuError(f"{self.name} has no default branch. Name one with --base.")
        return ""


class Caches:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._locks = defaultdict[Path, asyncio.Lock](asyncio.Lock)  # URLs that differ in their login share a folder.
        self._in_use = WeakValueDictionary[str, Cache]()

    async def fetched(self, url: str) -> Cache:
        folder = repository_folder(self._home, url)
        cache = self._in_use.setdefault(url, Cache(folder / CACHE, url, self._locks[folder]))
        await cache.fetch()
        return cache

    async def tidy(self) -> None:
        for path in list(clones_folder(self._home).glob(f"*/{CACHE}")):
            async with self._locks[folder := path.parent]:
                if time.time() - path.stat().st_mtime > UNUSED_SECONDS and not self._is_borrowed(folder):
                    await asyncio.to_thread(_remove, folder)
                    continue
            await Clone(path).run(*(word for setting in _PACKING for word in ("-c", setting)), "gc", "--auto", "-q")

    def _is_borrowed(self, folder: Path) -> bool:
        return any(any(worktrees_folder(self._home).glob(f"{clone.stem}-*")) for clone in folder.glob("*.git"))


def _remove(folder: Path) -> None:
    for config in folder.glob("*.config"):  # First, so that half a clone is never taken for a whole one.
        config.unlink()
    shutil.rmtree(folder, ignore_errors=True)
