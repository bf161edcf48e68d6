"""A file's version is a string of git's mode and a blob id, as in "100644 e69de29…"."""

import os
import re
import stat
from typing import NamedTuple
from urllib.parse import quote, unquote

from tianshu_tui.base.values import Value
from tianshu_tui.rewind.checkpoints.store import blob_id
from tianshu_tui.workspace.git.formats import EXECUTABLE, LINK, REGULAR

MAX_FILE_BYTES = 16 << 20
ABSENT = ""
# Git needs no object for an entry of this mode (a submodule's), so it marks files of which there is no copy.
NOT_KEPT = "160000"
UNKNOWN = f"{NOT_KEPT} unknown"


class StatSignature(NamedTuple):
    """The parts of `stat` that change whenever a file is written."""

    size: int
    changed: int
    modified: int
    inode: int
    mode: int


class FileContent(Value):
    mode: str
    data: bytes  # For a link, its target. For a file that is not kept, its stat signature.

    @property
    def version(self) -> str:
        return f"{self.mode} {blob_id(self.data)}"


def is_kept(version: str) -> bool:
    return not version.startswith(NOT_KEPT)


def blob_ids(*versions: str) -> set[str]:
    return {version.partition(" ")[2] for version in versions if version and is_kept(version)}


def stat_signature(status: os.stat_result) -> StatSignature:
    return StatSignature(status.st_size, status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_mode)


def not_kept(status: os.stat_result) -> FileContent:
    return FileContent(NOT_KEPT, repr(stat_signature(status)).encode())


def lstat_or_none(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def read_content(path: str) -> FileContent | None:
    """Returns None for a missing file, a folder, or a path that leads through a link."""
    status, folder = lstat_or_none(path), os.path.dirname(path)
    if not status or stat.S_ISDIR(status.st_mode) or os.path.realpath(folder) != folder:
        return None
    try:
        if stat.S_ISLNK(status.st_mode):
            return FileContent(LINK, os.fsencode(os.readlink(path)))
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
            with open(path, "rb") as file:
                return FileContent(EXECUTABLE if status.st_mode & stat.S_IXUSR else REGULAR, file.read())
    except OSError:
        pass
    return not_kept(status)


def escape_path(path: str) -> str:
    """Escapes a path for the log, which is UTF-8 while a file's name need not be."""
    return re.sub("[%\udc80-\udcff]", lambda match: quote(match[0], errors="surrogateescape"), path)


def unescape_path(path: str) -> str:
    return unquote(path, errors="surrogateescape")
