"""The clone behind a task's worktree. The task can write to both at any moment, so neither is trusted.

The worker's git is confined to those two folders, with no network or login. Commits travel to and from the remote
through the task's transfer clone, which only the worker writes to, and which checks each object against its hash.
"""

import asyncio
import os
import shlex
from pathlib import Path

from tianshu_tui.worker.clone import CACHE_FOLDER, Clone
from tianshu_tui.worker.confinement import can_confine, confinement_prefix
from tianshu_tui.worker.remote_clone import ALL_REFS, RemoteClone
from tianshu_tui.worker.tampering import restore, undo_tampering

_MIRRORED = [f"+{ours}:{ours}" for ours in (refs.partition(":")[2] for refs in ALL_REFS)]


class TaskClone(Clone):
    def __init__(self, transfer_clone: RemoteClone, worktree: Path) -> None:
        super().__init__(transfer_clone.path.with_name(f"{worktree.name}.git"))
        self._transfer_clone = transfer_clone
        self._worktree = worktree
        self._confinement: list[str] = []

    @property
    def unconfined(self) -> Clone:
        """The same clone with an unconfined git, so that a filter such as LFS can download. Unsafe once a task ran."""
        return Clone(self.path)

    async def fetch(self) -> None:
        await self._transfer_clone.fetch()
        self.checked_output(await self.fetch_from(self._transfer_clone, "--prune", *_MIRRORED), "fetch")

    async def copy_to_transfer_clone(self, commit: str) -> None:
        upload_pack = shlex.join([*await self._command_prefix(), "git", "upload-pack", "--strict"])
        result = await self._transfer_clone.fetch_from(self, f"--upload-pack={upload_pack}", commit)
        self._transfer_clone.checked_output(result, "fetch")

    async def _command_prefix(self) -> list[str]:
        config = self._config.read_bytes() if self.exists else b""
        if not await asyncio.to_thread(can_confine):
            if config:
                await asyncio.to_thread(undo_tampering, self.path, config)
            return []
        if config:
            restore(self.path / "config", config)  # A setup script may have changed it. The sandbox cannot.
        if not self._confinement:
            readable = [self._transfer_clone.path, self.path.with_name(CACHE_FOLDER), *await self._user_config_files()]
            self._confinement = confinement_prefix([self.path, self._worktree], readable)
        return [*self._confinement, "--setenv", "GIT_COMMON_DIR", str(self.path)]

    def _remove_partial_objects(self) -> None:
        """Does nothing, because the task may have put a symlink on the path to such a file."""

    async def _user_config_files(self) -> list[Path]:
        """Returns the git config files of the worker's user. Without them, git would commit globally ignored files."""
        git_folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
        files = [git_folder / "ignore", git_folder / "attributes", Path("/etc/gitattributes")]
        fields = (await self._transfer_clone.git("config", "-z", "--list", "--show-origin")).split("\0")
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            files.append(Path(origin.removeprefix("file:")))
            key, _, value = setting.partition("\n")
            if key in ("core.excludesfile", "core.attributesfile"):
                files.append(Path(os.path.expanduser(value)))
        return [file for file in files if file.is_absolute() and file.is_file()]
