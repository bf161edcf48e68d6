"""The folder where a project's sandbox keeps its `/tmp` and its caches, and the rule by which they are cleared."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from tianshu_tui.policy.disk import scan_folder
from tianshu_tui.workspace.sandbox.repositories import read_small

if sys.platform != "win32":
    import fcntl

KEPT_DAYS = 30
_PROJECT_FILE = "project"  # It holds the project's path, and its time stamp is that of the last start.


class SandboxStorage:
    def __init__(self, folder: Path, project: Path) -> None:
        self.temp, self.cache = folder / "tmp", folder / "caches/shared"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / _PROJECT_FILE).write_bytes(os.fsencode(project))
        for each in (self.temp, self.cache):
            each.mkdir(parents=True, exist_ok=True)
            each.chmod(0o700)  # A command may have locked it.
        self.home, self._lock_fd = _claim_home(self.cache.parent)

    def close(self) -> None:
        if self._lock_fd >= 0:
            os.close(self._lock_fd)
        self._lock_fd = -1


def _claim_home(caches: Path) -> tuple[Path, int]:
    """Locks the first free private home folder. Sessions that run at once cannot share an overlay's layer."""
    for number in count():
        (home := caches / f"home-{number}").mkdir(exist_ok=True)
        descriptor = os.open(home, os.O_RDONLY)
        try:
            if sys.platform != "win32":
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(descriptor)
    return home, descriptor


def clear_old(all_storage: Path, now: float) -> None:
    """Clears what has lain unchanged in any project's `/tmp`, and the caches of projects that are gone or unused."""
    oldest = now - KEPT_DAYS * 86_400
    for folder in (Path(entry.path) for entry in scan_folder(all_storage)):
        with suppress(OSError):
            for entry in scan_folder(folder / "tmp"):
                if not _changed_since(entry, oldest):
                    remove(entry.path)
            record = folder / _PROJECT_FILE
            project = read_small(record)
            if record.stat().st_mtime < oldest or (project and not os.path.isdir(project)):
                remove(str(folder / "caches"))
                (folder / "tmp").rmdir()
                remove(str(folder))


def _changed_since(top: os.DirEntry[str], moment: float) -> bool:
    """This goes by ctime, because a file that is moved or unpacked here keeps its old mtime."""
    pending = [top]
    while pending:
        if (entry := pending.pop()).stat(follow_symlinks=False).st_ctime >= moment:
            return True
        pending += scan_folder(Path(entry.path)) if entry.is_dir(follow_symlinks=False) else ()
    return False


def remove(path: str) -> None:
    """Removes a file or a tree, read-only folders included, such as those of Go's modules. It follows no link."""
    with suppress(OSError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        os.chmod(path, 0o700)
        for parent, names, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in names):
                if not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and not os.path.islink(folder):
                    os.chmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)
