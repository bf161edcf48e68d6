"""Where checkpoints are stored, and which are evicted when they take too much space."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, private_opener
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.rewind.checkpoints.store import CheckpointStore, link_or_copy
from tianshu_tui.rewind.checkpoints.versions import lstat_or_none

_MEASURE_EVERY_SECONDS = 24 * 3600
_IN_USE_SECONDS = 600


def project_folder(paths: Paths) -> Path:
    return _root(paths) / slug(paths.project)


def session_store(paths: Paths, session_id: str) -> CheckpointStore:
    """Returns the store with every file version that the session's log names. It depends on no other store."""
    return CheckpointStore(project_folder(paths) / f"session-{session_id}")


def activity_file(paths: Paths) -> Path:
    return project_folder(paths) / "activity.jsonl"


def delete_checkpoints(paths: Paths, session_id: str) -> None:
    """Deletes a session's store, and the project's snapshots too if no other session is left."""
    shutil.rmtree(session_store(paths, session_id).folder, ignore_errors=True)
    if not any(project_folder(paths).glob("session-*")):
        shutil.rmtree(project_folder(paths) / "snapshots", ignore_errors=True)
        with suppress(OSError):
            activity_file(paths).unlink()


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
    """Call it between turns. It leaves room for what a turn adds in small files."""
    root, limit = _root(paths), _without_reserve(limit)
    with suppress(OSError):
        if _should_measure(root, limit):
            _evict(limit, paths, (), stopped)
            if not stopped():
                (root / "added").unlink(missing_ok=True)
                (root / "measured").touch(PRIVATE_FILE)


def make_room(size: int, limit: int, paths: Paths, session_id: str, current: Collection[str]) -> int:
    """Returns how many of the bytes fit. It spares what a running turn needs, which includes the `current` copies."""
    snapshots, limit = project_folder(paths) / "snapshots", _without_reserve(limit)
    if _evict(limit - size, paths, list(_root(paths).glob("*/*")), lambda: False) + size <= limit:
        return size
    for file in (*snapshots.glob("files/[!.]*"), *snapshots.glob("links/*")):
        if file.name not in current:
            file.unlink(missing_ok=True)
    used = _evict(limit - size, paths, (snapshots, session_store(paths, session_id).folder), lambda: False)
    return max(0, min(size, limit - used))


def _without_reserve(limit: int) -> int:
    return limit * 13 // 16


def _evict(limit: int, paths: Paths, spared: Collection[Path], stopped: Callable[[], bool]) -> int:
    """Returns how many bytes are still in use."""
    files = _files_by_store(_root(paths), stopped)
    holders = Counter(inode for each in files.values() for inode in each)
    used = sum({inode: size for each in files.values() for inode, size in each.items()}.values())

    def eviction_order(store: Path) -> tuple[int, float]:
        """Snapshots go before sessions, as they can be retaken. Those in use go last, unless they are large."""
        size, ready = sum(files[store].values()), lstat_or_none(f"{store}/ready")
        if store.name != "snapshots":
            return (2, store.stat().st_mtime) if size <= limit else (1, 0)
        in_use = store.parent == project_folder(paths) or (ready and time.time() - ready.st_mtime < _IN_USE_SECONDS)
        return (3 if in_use and size <= limit // 4 else 0), store.stat().st_mtime

    for store in sorted(files.keys() - set(spared), key=eviction_order):
        if used <= limit or stopped():
            break
        # A session that has deleted more than the store can hold loses only those files.
        if store.name != "snapshots" and sum(files[store].values()) > limit and (store / "links").is_dir():
            shutil.rmtree(store / "links", ignore_errors=True)
            return _evict(limit, paths, spared, stopped)
        shutil.rmtree(store, ignore_errors=True)
        holders.subtract(files[store].keys())
        used -= sum(size for inode, size in files[store].items() if not holders[inode])
    return used


def _root(paths: Paths) -> Path:
    return paths.home / "checkpoints" / "v1"


def _should_measure(root: Path, limit: int) -> bool:
    measured = lstat_or_none(str(root / "measured"))
    if not measured or time.time() - measured.st_mtime > _MEASURE_EVERY_SECONDS:
        return True
    return sum(int(count) for count in (root / "added").read_bytes().split() if count.isdigit()) > limit // 32


def _files_by_store(root: Path, stopped: Callable[[], bool]) -> dict[Path, dict[int, int]]:
    """Returns the sizes by inode. A file that is hard-linked to one in a project takes no space, and is left out."""
    found: dict[Path, list[os.stat_result]] = {store: [] for store in root.glob("*/*") if store.is_dir()}
    for store, statuses in found.items():
        for folder, _, names in os.walk(store):
            if stopped():
                break
            statuses += filter(None, (lstat_or_none(os.path.join(folder, name)) for name in names))
    links = Counter(status.st_ino for statuses in found.values() for status in statuses)
    return {
        store: {each.st_ino: each.st_size for each in statuses if links[each.st_ino] >= each.st_nlink}
        for store, statuses in found.items()
    }
