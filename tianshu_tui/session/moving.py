"""Recognizes a launch folder that was moved or renamed, and moves the sessions that belong to it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from tianshu_tui.base.atomic_write import make_private_folder, write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import FileSeen
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.session.store import SessionStore

MARKS_KEPT = 50
SESSIONS_COMPARED = 3
_MARKS_FILE = "folder.json"
_MOVED_FILE = "moved"
# The model has been sent these as they are. Of their paths, only those of images are opened again.
_SENT_ENTRIES = ("prefix", "notice", "reply", "user_message", "tool_result")


class FolderMarks(Value):
    """A move keeps the exact modification times of a folder's entries, and another folder does not share them."""

    times: dict[str, int]
    version: int = 1


def save_marks(sessions: Path, launch: Path) -> None:
    with suppress(OSError):
        names = [".", ".git/description", *islice(filter(str.isprintable, os.listdir(launch)), MARKS_KEPT)]
        times = {name: time for name in names if (time := _exact_time(launch / name))}
        write_private(sessions / _MARKS_FILE, dumps(FolderMarks(times)), durably=False)


def _has_marks_of(sessions: Path, launch: Path) -> bool | None:
    """Whether `launch` is the folder in which these sessions last ran. None if they have no marks."""
    try:
        times = msgspec.json.decode((sessions / _MARKS_FILE).read_bytes(), type=FolderMarks).times
    except (OSError, ValueError):
        return None
    return any(_exact_time(launch / name) == time for name, time in times.items()) if times else None


def _exact_time(path: Path) -> int:
    """Returns 0 for a time in whole seconds, since unrelated files from archives share those."""
    with suppress(OSError):
        if (time := path.lstat().st_mtime_ns) % 10**9:
            return time
    return 0


def abandoned(all_sessions: Path) -> Iterator[tuple[SessionStore, Path]]:
    """Yields each store whose launch folder is no longer where it was, and that place."""
    for folder in all_sessions.glob("*/"):
        store = SessionStore(folder, lambda _: None)
        if (launch := store.launch_folder()) and not (os.path.isdir(launch) and launch.resolve() == launch):
            yield store, launch


class Candidate(Value):
    """An earlier launch folder that the present one may be."""

    launch: Path
    is_certain: bool
    is_wanted: bool  # The user has named one of its sessions.
    files: dict[Path, str]  # The digests of the files that its latest sessions saw, under their present paths.
    used_at: float


def candidates(all_sessions: Path, launch: Path, wanted_id: str | None) -> Iterator[Candidate]:
    for store, old in abandoned(all_sessions):
        is_same, ids = old.resolve() == launch or _has_marks_of(store.folder, launch), store.ids()
        is_wanted = bool(wanted_id and any(session_id.startswith(wanted_id) for session_id in ids))
        if ids and (is_same is not False or is_wanted):
            files = {launch / path: digest for path, digest in _files_seen(store, ids, old).items()}
            if is_same or (any(map(os.path.lexists, files)) if files else is_wanted and is_same is None):
                yield Candidate(old, bool(is_same), is_wanted, files, store.summary(ids[0]).used_at)


def _files_seen(store: SessionStore, ids: list[str], launch: Path) -> dict[Path, str]:
    seen = {}
    for session_id in reversed(ids[:SESSIONS_COMPARED]):
        with suppress(TianshuError):
            for entry in store.tail(session_id) or store.history(session_id):
                if isinstance(entry, FileSeen) and Path(entry.path).is_relative_to(launch):
                    seen[Path(entry.path).relative_to(launch)] = entry.digest
    return seen


def was_moved(extras: Path) -> bool:
    return (extras / _MOVED_FILE).exists()


class PathChange(Value):
    """Maps the paths under old folders to those under new ones."""

    folders: dict[str, str]

    def of(self, text: str) -> str:
        for old, new in self.folders.items():
            if text == old or text.startswith(old + os.sep):
                return new + text.removeprefix(old)
        return text

    def within(self, value: Any) -> Any:
        """Changes each string or key that is wholly a path."""
        if isinstance(value, dict):
            return {self.of(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        return self.of(value) if isinstance(value, str) else value


def move_sessions(store: SessionStore, target: Path, change: PathChange, escaped: PathChange) -> None:
    """The entries about checkpoints hold `escaped` paths. A move that was cut short can be repeated."""

    def change_line(line: Any) -> Any:
        if not (entry := line.get("entry")):
            return change.within(line)  # A header, or a line of the memory.
        if entry["type"] in _SENT_ENTRIES:
            return line | {"entry": entry | {key: change.within(entry[key]) for key in entry.keys() & {"images"}}}
        is_plain = entry["type"] in ("file_seen", "file_written")
        return line | {"entry": (change if is_plain else escaped).within(entry)}

    for file in store.folder.glob("**/*.jsonl"):
        if "artifacts" not in file.relative_to(store.folder).parts:
            _rewrite(file, change_line)
    for session_id in (moved := store.ids()):
        write_private(store.folder / session_id / _MOVED_FILE, b"")
    merge_folders(store.folder, target)
    for session_id in moved:
        with suppress(FileNotFoundError):
            _rewrite(target / f"{session_id}.meta.json", lambda meta: meta | {"folder": change.of(meta["folder"])})


def merge_folders(source: Path, target: Path) -> None:
    """Where both have a file, the target's stays, unless it is made of lines that can be joined."""
    if not target.exists():
        make_private_folder(target.parent)
        source.rename(target)
    elif source.is_dir():
        for entry in source.iterdir():
            merge_folders(entry, target / entry.name)
        source.rmdir()
    else:
        if source.suffix == ".jsonl":
            write_private(target, source.read_bytes() + target.read_bytes())
        source.unlink()


def _rewrite(file: Path, change: Callable[[Any], Any]) -> None:
    """Leaves damaged lines as they are. It keeps the file's time, by which sessions are ordered."""
    status, lines = file.stat(), file.read_bytes().split(b"\n")
    for number, line in enumerate(lines):
        with suppress(ValueError, AttributeError, KeyError, TypeError, RecursionError):
            if (changed := change(parsed := json.loads(line))) != parsed:
                lines[number] = dumps(changed)
    write_private(file, b"\n".join(lines))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
