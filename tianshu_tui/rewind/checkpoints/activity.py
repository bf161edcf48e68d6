"""Tells a project's sessions what the others are doing to its files. They all append to one file."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec

from tianshu_tui.base.atomic_write import make_private_folder, private_opener
from tianshu_tui.base.values import Value
from tianshu_tui.rewind.checkpoints.versions import MODE, MODIFIED, SIZE, StatSignature

_MAX_FILE_BYTES = 4 << 20
_TAIL_BYTES = 256 << 10


class Activity(Value):
    """A command or a write. It is appended when it starts, and again when it ends."""

    session: str
    pid: int
    start: float
    paths: frozenset[str]  # Digests of what the command names, or of what is written.
    is_command: bool = False
    uses_git: bool = False
    end: float | None = None
    made: dict[str, tuple[str, str]] = msgspec.field(default_factory=dict)  # Each file's marks before and after.
    version: int = 1

    def names(self, path: str) -> bool:
        return _digest(path) in self.paths


def _digest(path: str) -> str:
    """Any word of a command counts as a path, and may be a secret, so the words themselves are never stored."""
    return blake2b(path.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def mark(signature: StatSignature | None) -> str:
    """Identifies a state of a file. It leaves out the ctime, which a checkpoint's hard link changes."""
    return f"{signature[SIZE]}-{signature[MODIFIED]}-{signature[MODE]}" if signature else ""


class Activities:
    def __init__(self, file: Path, session: str) -> None:
        self.session = session
        self._file = file
        self._known: dict[tuple[str, float], Activity] = {}
        self._position: tuple[int, int] | None = None  # The file's inode, and how much of it has been read.
        self._lock = threading.Lock()

    def begin(self, paths: Iterable[str], *, is_command: bool = False, uses_git: bool = False) -> Activity:
        names = frozenset(map(_digest, paths))
        self.publish(activity := Activity(self.session, os.getpid(), time.time(), names, is_command, uses_git))
        return activity

    def publish(self, activity: Activity) -> None:
        with self._lock:
            self._known[activity.session, activity.start] = activity
        with suppress(OSError):
            make_private_folder(self._file.parent)
            with open(self._file, "ab", 0, opener=private_opener) as file:
                file.write(b"\n" + msgspec.json.encode(activity) + b"\n")

    def since(self, moment: float) -> list[Activity]:
        """Returns what has been under way at any time since then, and forgets the rest."""
        with self._lock:
            with suppress(OSError):
                self._read()
            # What a command made is published only after the scan that follows it.
            self._known = {key: each for key, each in self._known.items() if _lasts_past(each, moment - 60)}
            found = sorted(self._known.values(), key=lambda each: each.start)
        return [each for each in found if each.end is None or each.end >= moment]

    def _read(self) -> None:
        with open(self._file, "rb") as file:
            status = os.fstat(file.fileno())
            inode, offset = self._position or (status.st_ino, max(0, status.st_size - _TAIL_BYTES))
            file.seek(offset := offset if inode == status.st_ino and offset <= status.st_size else 0)
            whole_lines = file.read().rpartition(b"\n")[0]
        self._position = status.st_ino, offset + len(whole_lines)
        for line in filter(None, whole_lines.split(b"\n")):
            with suppress(ValueError):
                activity = msgspec.json.decode(line, type=Activity)
                if activity.session != self.session:
                    self._known[activity.session, activity.start] = activity
        if status.st_size > _MAX_FILE_BYTES and not any(
            each.end is None and _lasts_past(each, 0) for each in self._known.values()
        ):
            self._file.unlink()


def _lasts_past(activity: Activity, moment: float) -> bool:
    if activity.end is not None or activity.pid == os.getpid():
        return activity.end is None or activity.end >= moment
    import psutil  # It is slow to import, and only needed while another session is at work.

    return bool(psutil.pid_exists(activity.pid))
