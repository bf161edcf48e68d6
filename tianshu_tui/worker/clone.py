"""A bare clone on the worker's disk. `RemoteClone`, `Cache` and `TaskClone` are its kinds.

Its git is told where everything is, runs no hook, and asks nobody anything.
"""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.text import without_logins
from tianshu_tui.policy.git_launcher import GitResult, bare_without_hooks
from tianshu_tui.worker.login import Settings
from tianshu_tui.workspace.git.running import GitError, as_git_error

PATIENCE_SECONDS = 3600  # For the first fetch of a large repository.
FULL_DISK_BYTES = 1 << 20
COMPLAINT_CHARACTERS = 2000
CACHE = "cache.git"  # Beside the tasks' clones.
ALTERNATES = "objects/info/alternates"
BORROWING = f"../../{CACHE}/objects\n".encode()
FETCH = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_FREE_SPACE = "Its disk is full. Free some space, and ask again."
_SETTINGS = {
    "core.quotePath": "false",
    "core.logAllRefUpdates": "false",
    "submodule.recurse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}
_VARIABLES = {
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}


class Clone:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._config = path.with_suffix(".config")  # As the worker wrote it, out of every task's sight.

    @property
    def exists(self) -> bool:
        return self._config.exists() and self.path.exists()

    async def fetch_from(self, other: "Clone", *words: str) -> GitResult:
        """Only version 2 of the protocol gives a commit that no ref names."""
        return await self._run([*FETCH, str(other.path.absolute()), *words], b"", [("protocol.version", "2")], {})

    async def borrow_from(self, cache: "Clone") -> None:
        """Becomes a clone with the cache's refs. Through git, that would take several processes and a file a ref."""
        refs = await cache.run("for-each-ref", "--format=%(objectname) %(refname)")
        await self.remove()
        for folder in ("objects/info", "objects/pack", "refs"):
            (self.path / folder).mkdir(parents=True)
        (self.path / ALTERNATES).write_bytes(BORROWING)
        (self.path / "packed-refs").write_bytes(refs.output)
        for name in ("HEAD", "config"):
            shutil.copyfile(cache.path / name, self.path / name)
        self._keep_config()

    async def remove(self) -> None:
        self._config.unlink(missing_ok=True)
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)

    async def commit_named(self, name: str) -> str:
        return (await self.run("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")).text

    async def contains(self, commit: str, earlier: str) -> bool:
        return commit == earlier or not (await self.run("merge-base", "--is-ancestor", earlier, commit)).status

    async def git(self, *words: str, stdin: bytes = b"", **variables: str) -> str:
        """Its output. Raises `GitError`."""
        return self.output_of(await self._run(words, stdin, [], variables), words[0])

    async def run(self, *words: str, **variables: str) -> GitResult:
        return await self._run(words, b"", [], variables)

    async def start_of(self, enough: int, *words: str) -> bytes:
        """Its output, of which one byte more than `enough` is read."""
        return (await self._run(words, b"", [], {}, enough)).output

    def output_of(self, done: GitResult, command: str) -> str:
        if done.status:
            raise self._failure(done, f"git {command} failed on the worker.")
        return os.fsdecode(done.output).rstrip("\n")

    def _failure(self, done: GitResult, what: str, advice: str = "") -> GitError:
        """Git often says only that it cannot write, and leaves the half-written files that filled the disk."""
        with suppress(OSError):
            if shutil.disk_usage(self.path.parent).free < FULL_DISK_BYTES:
                advice = _FREE_SPACE
                self._drop_half_written()
        return GitError(f"{what} {advice}".strip() + f"\n{without_logins(done.stderr)[-COMPLAINT_CHARACTERS:]}")

    async def _run(
        self,
        words: Sequence[str],
        stdin: bytes,
        settings: Settings,
        variables: dict[str, str],
        enough: int | None = None,
    ) -> GitResult:
        settings, variables = [*_SETTINGS.items(), *settings], _VARIABLES | variables
        launch = bare_without_hooks(self.path, words, settings, variables, await self._guard())
        with as_git_error():
            return await launch.run(stdin, PATIENCE_SECONDS, enough)

    async def _guard(self) -> list[str]:
        """The words to put before git. A clone that only the worker writes to needs none."""
        return []

    def _drop_half_written(self) -> None:
        for half in self.path.glob("objects/*/tmp_*"):
            half.unlink()

    def _keep_config(self) -> None:
        shutil.copyfile(self.path / "config", staged := self.path.with_suffix(".new"))
        staged.replace(self._config)
