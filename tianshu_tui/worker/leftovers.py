"""Removes what closed tasks and killed workers leave on the disk."""

import asyncio
import logging
import os
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.config.paths import slug
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.clone_cache import clones_folder
from tianshu_tui.worker.connection import worker_folder
from tianshu_tui.worker.remote_clone import RemoteClone
from tianshu_tui.worker.worktree import TaskWorktree, worktrees_folder

KEPT_SECONDS = 7 * 24 * 3600

log = logging.getLogger(__name__)


async def remove_worktree(home: Path, worktree: TaskWorktree) -> None:
    """Removes a worktree, and the session, checkpoints and index that our engine keeps for it."""
    name = slug(worktree.path.resolve())
    for path in (*home.glob(f"*/{name}*"), *home.glob(f"checkpoints/*/{name}")):
        if path.is_dir():
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
        else:
            path.unlink()
    await worktree.remove()


def expired_worktrees(home: Path) -> list[TaskWorktree]:
    """Returns the worktrees that are older than `KEPT_SECONDS`, which may include an open task's."""
    return [
        TaskWorktree(RemoteClone(transfer_clone), path, "")
        for transfer_clone in clones_folder(home).glob("*/*.git")
        for path in worktrees_folder(home).glob(f"{transfer_clone.stem}-*")
        if time.time() - path.stat().st_mtime > KEPT_SECONDS
    ]


def bundles_folder(home: Path) -> Path:
    return worker_folder(home) / "kept"


async def archive_worktree(home: Path, worktree: TaskWorktree) -> None:
    """Replaces a worktree with a git bundle of its work, unless it has a nested repository, which no bundle holds."""
    bundle = bundles_folder(home) / f"{worktree.path.name}.bundle"
    try:
        if not await worktree.nested_repositories():
            make_private_folder(bundle.parent)
            await worktree.bundle(bundle)
            await remove_worktree(home, worktree)
            log.info("%s is removed. `git fetch %s HEAD` in a clone brings its work back.", worktree.path, bundle)
    except (TianshuError, OSError) as error:
        log.warning("Cannot pack %s away: %s", worktree.path, error)


def new_socket_folder(home: Path) -> Path:
    """The folder is outside the home, because a socket's path must be short."""
    return Path(tempfile.mkdtemp(prefix=_socket_prefix(home))).resolve()


def remove_socket_folders(home: Path) -> None:
    """The caller is the home's only worker, and has opened no task yet."""
    with suppress(OSError):  # On a full disk, `gettempdir` raises.
        for folder in Path(tempfile.gettempdir()).glob(f"{_socket_prefix(home)}*"):
            shutil.rmtree(folder, ignore_errors=True)


def _socket_prefix(home: Path) -> str:
    return f"tianshu-task-{zlib.crc32(os.fsencode(home.resolve())):08x}-"
