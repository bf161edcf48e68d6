"""Where checkpoints are kept, and how their room is won back."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, private
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.rewind.checkpoints.repository import Repository, link_or_copy
from tianshu_tui.rewind.checkpoints.versions import status_of

_MEASURE_EVERY_SECONDS = 24 * 3600


def project_folder(paths: Paths) -> Path:
    return _root(paths) / slug(paths.project)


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


def count_growth(paths: Paths, *stores: Repository) -> None:
    """Measuring means walking every store, so all processes add up here when that is worth it."""
    if added := sum(store.added for store in stores):
        with suppress(OSError), open(_root(paths) / "added", "a", opener=private) as tally:
            tally.write(f"{added}\n")
    for store in stores:
        store.added = 0


def keep_within(limit: int, paths: Paths, stopped: Callable[[], bool]) -> None:
    root, ours = _root(paths), project_folder(paths) / "snapshots"
    with suppress(OSError):
        if not _is_due(root, limit):
            return
        sizes = {store: _size(store, stopped) for store in root.glob("*/*") if store.is_dir()}

        def worth(store: Path) -> tuple[int, float]:
            """Snapshots can be taken again, though this project's would have to be at once."""
            if store == ours:
                return (0 if sizes[store] > limit // 4 else 2), time.time()
            return int(store.name != "snapshots"), store.stat().st_mtime

        for store in sorted(sizes, key=worth):
            if sum(sizes.values()) <= limit or stopped():
                break
            shutil.rmtree(store, ignore_errors=True)
            del sizes[store]
        if not stopped():
            (root / "added").unlink(missing_ok=True)
            (root / "measured").touch(PRIVATE_FILE)


def _root(paths: Paths) -> Path:
    return paths.home / "checkpoints" / "v1"


def _is_due(root: Path, limit: int) -> bool:
    measured = status_of(str(root / "measured"))
    if not measured or time.time() - measured.st_mtime > _MEASURE_EVERY_SECONDS:
        return True
    return sum(int(count) for count in (root / "added").read_bytes().split() if count.isdigit()) > limit // 32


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
