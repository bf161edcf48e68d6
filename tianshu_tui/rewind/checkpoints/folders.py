"""Takes back what restoring files does not: folders that are empty, and the permissions of folders.

A folder's version is its permissions, followed by " empty" if it holds nothing.
"""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from tianshu_tui.protocol.entries import FileChange, FilesChanged
from tianshu_tui.rewind.checkpoints.attribution import parents
from tianshu_tui.rewind.checkpoints.versions import ABSENT, VersionChanges, escape_path, mode_of, unescape_path
from tianshu_tui.session.log import Record

_EMPTY = " empty"


def folder_version(st_mode: int, *, is_empty: bool) -> str:
    return mode_of(st_mode) + _EMPTY * is_empty


def folders_above(paths: Iterable[str]) -> set[str]:
    return {up for folder in set(map(os.path.dirname, paths)) for up in (folder, *parents(folder))}


def read_folders(paths: Iterable[str]) -> dict[str, str]:
    return {path: _read(path) for path in paths}


def folder_changes(old: Mapping[str, str], new: Mapping[str, str]) -> VersionChanges:
    paths = () if old == new else {path for path, _ in old.items() ^ new.items()}
    return {path: (old.get(path, ABSENT), new.get(path, ABSENT)) for path in paths}


def as_logged(changes: VersionChanges) -> tuple[FileChange, ...]:
    return tuple(FileChange(escape_path(path), *changes[path]) for path in sorted(changes))


def is_chmod(before: str, after: str) -> bool:
    return bool(before and after) and _mode(before) != _mode(after)


def plan_folders(records: list[Record], only: Callable[[str], bool]) -> dict[str, str]:
    """Returns the version that each folder should get. One that somebody has deleted or changed since is left alone."""
    logged: VersionChanges = {}
    entries = (record.entry for record in records if isinstance(record.entry, FilesChanged))
    for change in (each for entry in entries for each in entry.folders):
        path = unescape_path(change.path)
        logged[path] = (logged[path][0] if path in logged else change.before, change.after)
    now = read_folders(filter(only, logged))
    as_left = (path for path in now if _mode(now[path]) == _mode(logged[path][1]))
    return {path: logged[path][0] for path in as_left if logged[path][0] not in (now[path], logged[path][1])}


def restore_folders(wanted: Mapping[str, str]) -> None:
    """Call it once the files are back. A folder that held files is made only by their return."""
    for path, version in sorted(wanted.items(), reverse=True):  # A parent's mode may shut its children away.
        if os.path.realpath(path) == path:
            with suppress(OSError):  # A folder that holds something cannot be removed, and should not be.
                if version.endswith(_EMPTY):
                    os.makedirs(path, exist_ok=True)
                if not version:
                    os.rmdir(path)
                elif os.path.isdir(path):
                    os.chmod(path, int(_mode(version), 8))


def open_folders(wanted: Mapping[str, str]) -> dict[str, str]:
    """A command may have made folders read-only, whose files must go back. Returns the permissions that they had."""
    opened = {path: _mode(now) for path, now in read_folders(wanted).items() if is_chmod(wanted[path], now)}
    for path, mode in opened.items():
        with suppress(OSError):
            os.chmod(path, int(mode, 8) | stat.S_IRWXU)
    return opened


def _read(path: str) -> str:
    with suppress(OSError):
        if os.path.realpath(path) == path:
            with os.scandir(path) as entries:
                return folder_version(os.stat(path).st_mode, is_empty=next(entries, None) is None)
    return ABSENT


def _mode(version: str) -> str:
    return version.removesuffix(_EMPTY)
