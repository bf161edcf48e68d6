"""A version names what stood at a path: git's mode and the id of a blob, as in "100644 e69de29…"."""

import os
import re
import stat
from typing import NamedTuple
from urllib.parse import quote, unquote

from tianshu_tui.base.values import Value
from tianshu_tui.rewind.checkpoints.repository import blob_id
from tianshu_tui.workspace.git.formats import EXECUTABLE, LINK, REGULAR

LARGEST_FILE = 16 << 20
ABSENT = ""
# Git's mode for an entry whose object it does not have. Ours stand for files of which there is no copy.
NOT_KEPT = "160000"
UNKNOWN = f"{NOT_KEPT} unknown"


class Stamp(NamedTuple):
    """Differs once a file has been touched."""

    size: int
    changed: int
    modified: int
    inode: int
    mode: int


class Content(Value):
    mode: str
    data: bytes  # A link's target. For a file that is not kept, its stamp.

    @property
    def version(self) -> str:
        return f"{self.mode} {blob_id(self.data)}"


def is_kept(version: str) -> bool:
    return not version.startswith(NOT_KEPT)


def blobs_of(*versions: str) -> set[str]:
    return {version.partition(" ")[2] for version in versions if version and is_kept(version)}


def stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_mode)


def not_kept(status: os.stat_result) -> Content:
    return Content(NOT_KEPT, repr(stamp(status)).encode())


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def content_of(path: str) -> Content | None:
    """None for a folder too, and for a path that leads through a link."""
    status, folder = status_of(path), os.path.dirname(path)
    if not status or stat.S_ISDIR(status.st_mode) or os.path.realpath(folder) != folder:
        return None
    try:
        if stat.S_ISLNK(status.st_mode):
            return Content(LINK, os.fsencode(os.readlink(path)))
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE:
            with open(path, "rb") as file:
                return Content(EXECUTABLE if status.st_mode & stat.S_IXUSR else REGULAR, file.read())
    except OSError:
        pass
    return not_kept(status)


def to_log(path: str) -> str:
    """The log is UTF-8, and a file's name need not be."""
    return re.sub("[%\udc80-\udcff]", lambda match: quote(match[0], errors="surrogateescape"), path)


def from_log(path: str) -> str:
    return unquote(path, errors="surrogateescape")
