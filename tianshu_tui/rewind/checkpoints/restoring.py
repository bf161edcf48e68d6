"""Writes a rewind plan to disk. Each replaced file is copied first, so that the rewind can be undone too."""

import asyncio
import os
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, write_temp_file
from tianshu_tui.base.threads import map_in_threads
from tianshu_tui.config.paths import Paths
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.plan import FileRestore
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.checkpoints.versions import FileContent, blob_ids, read_content
from tianshu_tui.workspace.files.changes import copy_attributes
from tianshu_tui.workspace.git.formats import EXECUTABLE, LINK


async def restore(
    steps: list[FileRestore], reverses: tuple[int, ...], checkpoints: Checkpoints, paths: Paths
) -> dict[Path, str]:
    """Returns a message for each file that could not be restored. The caller must not cancel it."""
    async with checkpoints.writing([str(step.path) for step in steps], "rewind", reverses):
        if steps:  # Without the log entry, the copies could not be found after a crash.
            await checkpoints.log.sync_in_background()
        return await asyncio.to_thread(_restore, steps, checkpoints.copies, {paths.launch, paths.project})


def _restore(steps: list[FileRestore], copies: CheckpointStore, keep: Collection[Path]) -> dict[Path, str]:
    """Stages all new content first, so that a full disk changes nothing. Only deletions and renames follow."""
    replaced = blob_ids(*(step.now.version for step in steps if step.now))
    with ExitStack() as cleanup:

        def stage_step(step: FileRestore) -> tuple[Path, Path | None]:
            try:
                return step.path, _stage(step, step.wanted, cleanup) if step.wanted else None
            except OSError as error:
                raise TianshuError(f"Cannot write {step.label}: {error.strerror}. Nothing was changed.") from None

        staged = dict(map_in_threads(stage_step, steps))
        saved = copies.read_blobs(replaced).keys() == replaced
        if changed := next((step for step in steps if read_content(str(step.path)) != step.now), None):
            raise TianshuError(f"{changed.label} changed just now, so nothing was changed. Try again.")
        if not saved:
            raise TianshuError(f"Cannot keep copies in {copies.folder}, so nothing was changed. Make room there.")
        failures = {}
        # Deletions come first, because a file may have to go where a folder is now, or the other way round.
        for step in sorted(steps, key=lambda step: step.wanted is not None):
            try:
                if new := staged[step.path]:
                    _put(new, step.path)
                else:
                    _delete(step.path, keep)
            except OSError as error:
                failures[step.path] = f"Not restored: {step.label} ({error.strerror or error})."
        return failures


def _stage(step: FileRestore, content: FileContent, cleanup: ExitStack) -> Path:
    folder = next(folder for folder in step.path.parents if folder.is_dir() and folder == folder.resolve())
    replaces_file = step.now is not None and step.now.mode != LINK
    private = replaces_file or is_secret(step.path)
    staged = write_temp_file(folder / step.path.name, content.data, PRIVATE_FILE if private else None)
    cleanup.callback(staged.unlink, missing_ok=True)
    if content.mode == LINK:
        staged.unlink()
        staged.symlink_to(os.fsdecode(content.data))
        return staged
    if replaces_file:
        copy_attributes(step.path, staged)
    if not step.now or step.now.mode != content.mode:
        mode = staged.stat().st_mode & 0o666
        staged.chmod(mode | (mode & 0o444) >> 2 if content.mode == EXECUTABLE else mode)
    return staged


def _put(staged: Path, path: Path) -> None:
    if path.parent != path.parent.resolve():
        raise OSError("its folder is a link now")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    os.replace(staged, path)


def _delete(path: Path, keep: Collection[Path]) -> None:
    """Also removes the folders that become empty, as git does."""
    path.unlink()
    with suppress(OSError):
        for folder in path.parents:
            if folder in keep or not any(map(folder.is_relative_to, keep)):
                break
            folder.rmdir()
