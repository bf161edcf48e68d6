"""Where checkpoints are kept, and how their room is won back."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tianshu_tui.config.atomic import PRIVATE_FILE
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.workspace.checkpoints.repository import Repository, link_or_copy
from tianshu_tui.workspace.checkpoints.versions import status_of

_MEASURE_EVERY_SECONDS = 3600


def project_folder(paths: Paths) -> Path:
    return paths.home / "checkpoints" / "v1" / slug(paths.project)


def copies_of(paths: Paths, session_id: str) -> Repository:
    """Every version of a file that the session's log names. It depends on no other store."""
    return Repository(project_folder(paths) / f"session-{session_id}")


def free_checkpoints(paths: Paths, session_id: str) -> None:
    """With the project's last session, its snapshots go too."""
    shutil.rmtree(copies_of(paths, session_id).folder, ignore_errors=True)
    if not any(project_folder(paths).glob("session-*")):
        shutil.rmtree(project_folder(paths) / "snapshots", ignore_errors=True)


def share_checkpoints(paths: Paths, session_id: str, fork_id: str) -> None:
    if (source := copies_of(paths, session_id).folder).is_dir():
        shutil.copytree(source, copies_of(paths, fork_id).folder, copy_function=link_or_copy)


def keep_within(limit: int, paths: Paths, *, grown: bool, stopped: Callable[[], bool]) -> None:
    """Drops the stores that were used longest ago. Unless they have `grown`, they are measured only now and then."""
    root = project_folder(paths).parent
    measured = status_of(str(root / "measured"))
    if not root.is_dir() or (not grown and measured and time.time() - measured.st_mtime < _MEASURE_EVERY_SECONDS):
        return
    with suppress(OSError):
        stores = [store for store in root.glob("*/*") if store.is_dir()]
        # Snapshots can be taken again, so they go before any session's copies.
        stores.sort(key=lambda store: (store.name != "snapshots", store.stat().st_mtime))
        sizes = [_size(store, stopped) for store in stores]
        while sum(sizes) > limit and not stopped():
            shutil.rmtree(stores.pop(0), ignore_errors=True)
            sizes.pop(0)
        if not stopped():
            (root / "measured").touch(PRIVATE_FILE)


def _size(store: Path, stopped: Callable[[], bool]) -> int:
    """What is still linked to the project's own repository takes no room. Forks share theirs."""
    size = 0
    for folder, _, names in os.walk(store):
        if stopped():
            break
        statuses = filter(None, (status_of(os.path.join(folder, name)) for name in names))
        borrowed = store.name == "snapshots"
        size += sum(each.st_size // each.st_nlink for each in statuses if not (borrowed and each.st_nlink > 1))
    return size
