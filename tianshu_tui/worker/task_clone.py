"""The clone behind a task's worktree. The task can write to both, at any moment.

So the worker's git is confined to them, and has neither the network nor a login. Commits pass to and from the remote
through the task's courier: a clone that only the worker writes to, and that checks each object against its name.
"""

import asyncio
import os
import shlex
from pathlib import Path

from tianshu_tui.policy.git_launcher import GitResult
from tianshu_tui.worker.clone import CACHE, Clone
from tianshu_tui.worker.confining import can_confine, confined_to
from tianshu_tui.worker.remote_clone import ALL_REFS, RemoteClone
from tianshu_tui.worker.tampering import restore, undo_tampering

_MIRRORED = [f"+{ours}:{ours}" for ours in (refs.partition(":")[2] for refs in ALL_REFS)]


class TaskClone(Clone):
    def __init__(self, courier: RemoteClone, worktree: Path) -> None:
        super().__init__(courier.path.with_name(f"{worktree.name}.git"))
        self._courier = courier
        self._worktree = worktree
        self._confinement: list[str] = []

    @property
    def untouched(self) -> Clone:
        """Only until a task has run here. Its git is not confined, so a filter such as LFS can download."""
        return Clone(self.path)

    async def fetch(self) -> None:
        await self._courier.fetch()
        self.output_of(await self.receive("--prune", *_MIRRORED), "fetch")

    async def receive(self, *words: str) -> GitResult:
        """Refs or commits of the courier."""
        return await self.fetch_from(self._courier, *words)

    async def hand_over(self, commit: str) -> None:
        """To the courier."""
        serving = shlex.join([*await self._guard(), "git", "upload-pack", "--strict"])
        self._courier.output_of(await self._courier.fetch_from(self, f"--upload-pack={serving}", commit), "fetch")

    async def _guard(self) -> list[str]:
        config = self._config.read_bytes() if self.exists else b""
        if not await asyncio.to_thread(can_confine):
            if config:
                await asyncio.to_thread(undo_tampering, self.path, config)
            return []
        if config:
            restore(self.path / "config", config)  # A setup script may have changed it. The sandbox cannot.
        if not self._confinement:
            readable = [self._courier.path, self.path.with_name(CACHE), *await self._settings_files()]
            self._confinement = confined_to([self.path, self._worktree], readable)
        return [*self._confinement, "--setenv", "GIT_COMMON_DIR", str(self.path)]

    def _drop_half_written(self) -> None:
        """Not here, where the way to such a file may be a link."""

    async def _settings_files(self) -> list[Path]:
        """Of the worker's user. Without them, git would commit what that user ignores everywhere."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
        files = [usual / "ignore", usual / "attributes", Path("/etc/gitattributes")]
        fields = (await self._courier.git("config", "-z", "--list", "--show-origin")).split("\0")
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            files.append(Path(origin.removeprefix("file:")))
            key, _, value = setting.partition("\n")
            if key in ("core.excludesfile", "core.attributesfile"):
                files.append(Path(os.path.expanduser(value)))
        return [file for file in files if file.is_absolute() and file.is_file()]
