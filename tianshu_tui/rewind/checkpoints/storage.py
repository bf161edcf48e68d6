"""Where checkpoints are stored, and which are evicted when they take too much space."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, private_opener
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.rewind.checkpoints.store import CheckpointStore, link_or_copy
from tianshu_tui.rewind.checkpoints.versions import lstat_or_none

_MEASURE_EVERY_SECONDS = 24 * 3600


def project_folder(paths: Paths) -> Path:
    return _root(paths) / slug(paths.project)


def session_store(paths: Paths, session_id: str) -> CheckpointStore:
    """Returns the store with every file version that the session's log names. It depends on no other store."""
    return CheckpointStore(project_folder(paths) / f"session-{session_id}")


def delete_checkpoints(paths: Paths, session_id: str) -> None:
    """Deletes a session's store, and the project's snapshots too if no other session is left."""
    shutil.rmtree(session_store(paths, session_id).folder, ignore_errors=True)
    if not any(project_folder(paths).glob("session-*")):
        shutil.rmtree(project_folder(paths) / "snapshots", ignore_errors=True)


def share_checkpoints(paths: Paths, session_id: str, fork_id: str) -> None:
    if (source := session_store(paths, session_id).folder).is_dir():
        shutil.copytree(source, session_store(paths, fork_id).folder, copy_function=link_or_copy)


def record_growth(paths: Paths, *stores: CheckpointStore) -> None:
    """Adds to a tally that all processes share. Measuring the stores is slow, so it waits until the tally is high."""
    if added := sum(store.added for store in stores):
        with suppress(OSError), open(_root(paths) / "added", "a", opener=private_opener) as tally:
            tally.write(f"{added}\n")
    for store in stores:
        store.added = 0


def evict_to_limit(limit: int, paths: Paths, stopped: Callable[[], bool]) -> None:
    root, own_snapshots = _root(paths), project_folder(paths) / "snapshots"
    with suppress(OSError):
        if not _should_measure(root, limit):
            return
        sizes = {store: _size(store, stopped) for store in root.glob("*/*") if store.is_dir()}

        def eviction_order(store: Path) -> tuple[int, float]:
            """Snapshots go before sessions, as they can be retaken. This project's go last, unless they are large."""
            if store == own_snapshots:
                return (0 if sizes[store] > limit // 4 else 2), time.time()
            return int(store.name != "snapshots"), store.stat().st_mtime

        for store in sorted(sizes, key=eviction_order):
            if sum(sizes.values()) <= limit or stopped():
                break
            shutil.rmtree(store, ignore_errors=True)
            del sizes[store]
        if not stopped():
            (root / "added").unlink(missing_ok=True)
            (root / "measured").touch(PRIVATE_FILE)


def _root(paths: Paths) -> Path:
    return paths.home / "checkpoints" / "v1"


def _should_measure(root: Path, limit: int) -> bool:
    measured = lstat_or_none(str(root / "measured"))
    if not measured or time.time() - measured.st_mtime > _MEASURE_EVERY_SECONDS:
        return True
    return sum(int(count) for count in (root / "added").read_bytes().split() if count.isdigit()) > limit // 32


def _size(store: Path, stopped: Callable[[], bool]) -> int:
    """Objects that are hard-linked to the project's repository count as free. Forks split the size of theirs."""
    size = 0
    for folder, _, names in os.walk(store):
        if stopped():
            break
        statuses = filter(None, (lstat_or_none(os.path.join(folder, name)) for name in names))
        is_snapshots = store.name == "snapshots"
        size += sum(each.st_size // each.st_nlink for each in statuses if not (is_snapshots and each.st_nlink > 1))
    return size
