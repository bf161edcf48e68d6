"""A bare clone on the worker's disk: the base class of `RemoteClone`, `CachedClone` and `TaskClone`.

Git is given every path explicitly, runs no hooks, and never prompts.
"""

import asyncio
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.text import redact_logins
from tianshu_tui.policy.git_launcher import GitResult, bare_without_hooks
from tianshu_tui.worker.git_login import GitSettings
from tianshu_tui.workspace.git.commands import GitError, as_git_error

TIMEOUT_SECONDS = 3600  # The first fetch of a large repository can take this long.
FULL_DISK_BYTES = 1 << 20
MAX_STDERR_CHARACTERS = 2000
CACHE_FOLDER = "cache.git"  # It is in the same folder as the tasks' clones.
ALTERNATES = "objects/info/alternates"
ALTERNATES_CONTENT = f"../../{CACHE_FOLDER}/objects\n".encode()
FETCH = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_FULL_DISK_ADVICE = "Its disk is full. Free some space, and ask again."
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
        self._config = path.with_suffix(".config")  # This is a copy of git's config that no task can see.

    @property
    def exists(self) -> bool:
        return self._config.exists() and self.path.exists()

    async def fetch_from(self, other: "Clone", *arguments: str) -> GitResult:
        """Only version 2 of git's protocol can fetch a commit that no ref names."""
        return await self._run([*FETCH, str(other.path.absolute()), *arguments], b"", [("protocol.version", "2")], {})

    async def borrow_from(self, cache: "Clone") -> None:
        """Creates this clone with the cache's refs and objects. Git would take several processes and a file per ref."""
        refs = await cache.run("for-each-ref", "--format=%(objectname) %(refname)")
        await self.remove()
        for folder in ("objects/info", "objects/pack", "refs"):
            (self.path / folder).mkdir(parents=True)
        (self.path / ALTERNATES).write_bytes(ALTERNATES_CONTENT)
        (self.path / "packed-refs").write_bytes(refs.output)
        for name in ("HEAD", "config"):
            shutil.copyfile(cache.path / name, self.path / name)
        self._save_config()

    async def remove(self) -> None:
        self._config.unlink(missing_ok=True)
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)

    async def resolve_commit(self, name: str) -> str:
        return (await self.run("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")).text

    async def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or not (await self.run("merge-base", "--is-ancestor", ancestor, commit)).status

    async def git(self, *arguments: str, stdin: bytes = b"", **variables: str) -> str:
        """Returns git's output, or raises `GitError`."""
        return self.checked_output(await self._run(arguments, stdin, [], variables), arguments[0])

    async def run(self, *arguments: str, **variables: str) -> GitResult:
        return await self._run(arguments, b"", [], variables)

    async def limited_output(self, max_bytes: int, *arguments: str) -> bytes:
        """Returns at most `max_bytes` + 1 bytes of git's output, so that the caller can tell whether it was cut."""
        return (await self._run(arguments, b"", [], {}, max_bytes)).output

    def checked_output(self, result: GitResult, command: str) -> str:
        if result.status:
            raise self._failure(result, f"git {command} failed on the worker.")
        return os.fsdecode(result.output).rstrip("\n")

    def _failure(self, result: GitResult, what: str, advice: str = "") -> GitError:
        """Git often says only that it cannot write, and leaves the half-written files that filled the disk."""
        with suppress(OSError):
            if shutil.disk_usage(self.path.parent).free < FULL_DISK_BYTES:
                advice = _FULL_DISK_ADVICE
                self._remove_partial_objects()
        return GitError(f"{what} {advice}".strip() + f"\n{redact_logins(result.stderr)[-MAX_STDERR_CHARACTERS:]}")

    async def _run(
        self,
        arguments: Sequence[str],
        stdin: bytes,
        settings: GitSettings,
        variables: dict[str, str],
        max_bytes: int | None = None,
    ) -> GitResult:
        settings, variables = [*_SETTINGS.items(), *settings], _VARIABLES | variables
        launch = bare_without_hooks(self.path, arguments, settings, variables, await self._command_prefix())
        with as_git_error():
            return await launch.run(stdin, TIMEOUT_SECONDS, max_bytes)

    async def _command_prefix(self) -> list[str]:
        """Returns the prefix that confines git. A clone that only the worker writes to needs none."""
        return []

    def _remove_partial_objects(self) -> None:
        for file in self.path.glob("objects/*/tmp_*"):
            file.unlink()

    def _save_config(self) -> None:
        shutil.copyfile(self.path / "config", staged := self.path.with_suffix(".new"))
        staged.replace(self._config)
