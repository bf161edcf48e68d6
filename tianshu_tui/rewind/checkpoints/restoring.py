"""Writes a rewind plan to disk. Each replaced file is copied first, so that the rewind can be undone too."""

import asyncio
import os
import shutil
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, write_temp_file
from tianshu_tui.base.threads import map_in_threads
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.folders import folders_above, open_folders, restore_folders
from tianshu_tui.rewind.checkpoints.git_files import GitFile, read_current, remove_packed
from tianshu_tui.rewind.checkpoints.history import read_versions
from tianshu_tui.rewind.checkpoints.plan import RewindPlan
from tianshu_tui.rewind.checkpoints.steps import FileRestore
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.checkpoints.versions import FileContent, LargeContent
from tianshu_tui.workspace.files.changes import copy_attributes
from tianshu_tui.workspace.git.formats import LINK


async def restore(plan: RewindPlan, checkpoints: Checkpoints, paths: Paths) -> dict[Path, str]:
    """Returns a message for each file that could not be restored. The caller must not cancel it."""
    steps = plan.changes
    files = [str(step.path) for step in steps]
    kept = folders_above(str(step.path) for step in plan.steps) - folders_above(files)  # All that is in them stays.
    folders = {path: version for path, version in plan.folders.items() if path not in kept}
    async with checkpoints.writing(files, "rewind", plan.reverses, folders) as replaced:
        if steps:  # Without the log entry, the copies could not be found after a crash.
            await checkpoints.log.sync_in_background()
        versions = set(filter(None, replaced.values()))
        if (await asyncio.to_thread(read_versions, versions, checkpoints.copies)).keys() != versions:
            folder = checkpoints.copies.folder
            raise TianshuError(f"Cannot keep copies in {folder}, so nothing was changed. Make room there.")
        return await asyncio.to_thread(_restore, steps, folders, {paths.launch, paths.project})


def _restore(steps: list[FileRestore], folders: dict[str, str], keep: Collection[Path]) -> dict[Path, str]:
    """Stages all new content first, so that a full disk changes nothing. Only deletions and renames follow."""
    with ExitStack() as cleanup:

        def stage_step(step: FileRestore) -> tuple[Path, Path | None]:
            try:
                return step.path, _stage(step, step.wanted, cleanup) if step.wanted else None
            except OSError as error:
                raise TianshuError(f"Cannot write {step.label}: {error.strerror}. Nothing was changed.") from None

        cleanup.callback(restore_folders, open_folders(folders))
        staged = dict(map_in_threads(stage_step, steps))
        if changed := next((step for step in steps if read_current(str(step.path), step.git_folder) != step.now), None):
            raise TianshuError(f"{changed.label} changed just now, so nothing was changed. Try again.")
        failures = {}
        commits = {step.git_folder: _head_commit(step.git_folder) for step in steps if step.git_folder}
        # Deletions come first, because a file may have to go where a folder is now, or the other way round.
        for step in sorted(steps, key=lambda step: step.wanted is not None):
            try:
                if new := staged[step.path]:
                    _put(new, step.path)
                else:
                    _delete(step, keep)
            except OSError as error:
                failures[step.path] = f"Not restored: {step.label} ({error.strerror or error})."
        _finish_git(steps, commits, keep)
    restore_folders(folders)
    return failures


def _stage(step: FileRestore, content: FileContent, cleanup: ExitStack) -> Path:
    folder = next(folder for folder in step.path.parents if folder.is_dir() and folder == folder.resolve())
    is_large = isinstance(content, LargeContent)
    staged = write_temp_file(folder / step.path.name, b"" if is_large else content.data, PRIVATE_FILE)
    cleanup.callback(staged.unlink, missing_ok=True)
    if content.mode == LINK:
        staged.unlink()
        staged.symlink_to(os.fsdecode(content.data))
        return staged
    if is_large:
        _stage_large(step.sources[content.data], staged)
    elif step.path.is_file() and not step.path.is_symlink():
        copy_attributes(step.path, staged)
    staged.chmod(int(content.mode, 8))
    return staged


def _stage_large(source: Path, staged: Path) -> None:
    """A file that the store had no room to copy may be too large for the disk to hold twice."""
    if source.parent.name == "links":
        staged.unlink()
        os.link(source, staged)
    else:
        shutil.copy2(source, staged)


def _put(staged: Path, path: Path) -> None:
    if path.parent != path.parent.resolve():
        raise OSError("its folder is a link now")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    os.replace(staged, path)


def _delete(step: FileRestore, keep: Collection[Path]) -> None:
    """Also removes the folders that become empty, as git does."""
    if step.git_folder:
        remove_packed(GitFile.of(str(step.path), step.git_folder))
    step.path.unlink(missing_ok=bool(step.git_folder))
    _remove_empty(step.path.parent, [*keep, Path(step.git_folder)] if step.git_folder else keep)


def _remove_empty(start: Path, keep: Collection[Path]) -> None:
    with suppress(OSError):
        for folder in (start, *start.parents):
            if folder in keep or not any(map(folder.is_relative_to, keep)):
                break
            folder.rmdir()


def _finish_git(steps: list[FileRestore], commits: dict[str, bytes], keep: Collection[Path]) -> None:
    """Git needs two folders even if they are empty. Its reflog keeps the commits that were left."""
    files = [(GitFile.of(str(step.path), step.git_folder), step) for step in steps if step.git_folder]
    for common in {file.common for file, _ in files}:
        with suppress(OSError):
            if os.path.exists(os.path.join(common, "HEAD")):
                for name in ("refs", "objects"):
                    Path(common, name).mkdir(exist_ok=True)
            else:
                _remove_leftovers(common, keep)
    for folder, commit in commits.items():
        _log_move(Path(folder, "logs/HEAD"), commit, _head_commit(folder))
    for file, step in files:
        if file.name.startswith("refs/heads/") and step.now and step.wanted:
            _log_move(Path(file.own, "logs", file.name), step.now.data.strip(), step.wanted.data.strip())


def _remove_leftovers(common: str, keep: Collection[Path]) -> None:
    """Clears the folder of a repository that has gone, unless it holds more than git's own scratch files."""
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(common) for name in names]
    if all((file := GitFile.of(path, common)).is_transient or file.name == "packed-refs" for path in paths):
        shutil.rmtree(common)
        _remove_empty(Path(common).parent, keep)


def _head_commit(git_folder: str) -> bytes:
    content = read_current(os.path.join(git_folder, "HEAD"), git_folder)
    if content and content.data.startswith(b"ref:"):
        content = read_current(os.path.normpath(f"{git_folder}/{os.fsdecode(content.data[4:].strip())}"), git_folder)
    return content.data.strip() if content else b""


def _log_move(reflog: Path, old: bytes, new: bytes) -> None:
    if old and new and old != new and reflog.is_file() and reflog == reflog.resolve():
        with suppress(OSError), open(reflog, "ab") as file:
            file.write(b"%s %s Tianshu <tianshu@localhost> %d +0000\treset: going back\n" % (old, new, time.time()))
