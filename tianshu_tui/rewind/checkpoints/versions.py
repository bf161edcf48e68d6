"""A file's version is a string of its mode and its content's id, as in "0644 e69de29…".

The mode is the permissions, or git's mode for a link. The id is that of a git blob or, for a file that is kept whole
and is never hashed, its size, time and inode. The first release wrote git's modes for all files.
"""

import os
import re
import stat
from operator import attrgetter
from urllib.parse import quote, unquote

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.rewind.checkpoints.store import blob_id
from tianshu_tui.workspace.git.formats import EXECUTABLE, LINK, REGULAR

MAX_FILE_BYTES = 16 << 20  # A larger file is not read into memory, so it is neither merged nor shown in a diff.
SMALL_FILE_BYTES = 64 << 10  # A larger file is quicker to copy or link than to compress.
ABSENT = ""
NOT_KEPT = "160000"  # The mode of a file of which there is no copy.
UNKNOWN = f"{NOT_KEPT} unknown"

# The parts of `stat` that change whenever a file is written. A plain tuple is much quicker to make than a named one.
StatSignature = tuple[int, int, int, int, int]
SIZE, MODIFIED, INODE, CHANGED, MODE = range(5)
stat_signature: "attrgetter[StatSignature]" = attrgetter("st_size", "st_mtime_ns", "st_ino", "st_ctime_ns", "st_mode")
VersionChanges = dict[str, tuple[str, str]]  # Maps a path to its versions before and after.


class FileContent(Value):
    mode: str
    data: bytes  # For a link, its target. For a large file, its size and time.

    @property
    def version(self) -> str:
        return f"{self.mode} {blob_id(self.data)}"


class LargeContent(FileContent):
    """Stands for a file that is not read. A copy of it is equal to it."""

    @classmethod
    def of(cls, version: str) -> "LargeContent":
        mode, _, name = version.partition(" ")
        return cls(mode, name.rpartition("-")[0].encode())


def whole_version(signature: StatSignature) -> str:
    return f"{mode_of(signature[MODE])} {signature[SIZE]}-{signature[MODIFIED]}-{signature[INODE]}"


def is_whole(version: str) -> bool:
    return "-" in version


def id_of(version: str) -> str:
    return version.partition(" ")[2]


def size_of(whole: str) -> int:
    return int(id_of(whole).partition("-")[0])


def mode_of(st_mode: int) -> str:
    return LINK if stat.S_ISLNK(st_mode) else f"{stat.S_IMODE(st_mode):04o}"


def git_mode(mode: str) -> str:
    return mode if len(mode) != 4 else EXECUTABLE if int(mode, 8) & stat.S_IXUSR else REGULAR


def with_permissions(content: FileContent, usual: int) -> FileContent:
    """Git's mode says only whether a file is executable, so the other bits come from `usual`."""
    if content.mode not in (REGULAR, EXECUTABLE):
        return content
    if (content.mode == EXECUTABLE) != bool(usual & stat.S_IXUSR):
        usual = usual | (usual & 0o444) >> 2 if content.mode == EXECUTABLE else usual & ~0o111
    return replace(content, mode=mode_of(usual))


def is_kept(version: str) -> bool:
    return not version.startswith(NOT_KEPT)


def blob_ids(*versions: str) -> set[str]:
    return {id_of(version) for version in versions if version and is_kept(version) and not is_whole(version)}


def lstat_or_none(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def file_status(path: str) -> os.stat_result | None:
    """Returns None for a missing file, a folder, or a path that leads through a link."""
    status, folder = lstat_or_none(path), os.path.dirname(path)
    return None if not status or stat.S_ISDIR(status.st_mode) or os.path.realpath(folder) != folder else status


def read_content(path: str) -> FileContent | None:
    return read_file(path, stat_signature(status)) if (status := file_status(path)) else None


def read_file(path: str, signature: StatSignature) -> FileContent:
    try:
        if stat.S_ISLNK(signature[MODE]):
            return FileContent(LINK, os.fsencode(os.readlink(path)))
        if stat.S_ISREG(signature[MODE]):
            if signature[SIZE] > MAX_FILE_BYTES:
                return LargeContent.of(whole_version(signature))
            with open(path, "rb") as file:
                return FileContent(mode_of(signature[MODE]), file.read())
    except OSError:
        pass
    return FileContent(NOT_KEPT, repr(signature).encode())


def timestamp_lag(nanoseconds: int) -> float:
    """Returns how many seconds a file's timestamp may lag behind the clock."""
    return 0.011 if nanoseconds % 10**9 else 2.0


def escape_path(path: str) -> str:
    """Escapes a path for the log, which is UTF-8 while a file's name need not be."""
    return re.sub("[%\udc80-\udcff]", lambda match: quote(match[0], errors="surrogateescape"), path)


def unescape_path(path: str) -> str:
    return unquote(path, errors="surrogateescape")
