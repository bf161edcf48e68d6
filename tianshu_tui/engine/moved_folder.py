"""Brings along the sessions, checkpoints and memory of a folder that was moved or renamed."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from tianshu_tui.base.atomic_write import PRIVATE_FILE
from tianshu_tui.config.history import history_file
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.storage import project_folder
from tianshu_tui.rewind.checkpoints.versions import escape_path
from tianshu_tui.session.moving import Candidate, PathChange, abandoned, merge_folders, move_sessions
from tianshu_tui.session.store import is_open
from tianshu_tui.workspace.files.known_files import digest_of

FILES_COMPARED = 20


def follow_move(paths: Paths, candidates: list[Candidate]) -> str:
    """Returns what to tell the user, or "" if this folder is none of the candidates."""
    for old in sorted(candidates, key=lambda old: (old.is_wanted, old.is_certain, old.used_at), reverse=True):
        if old.is_certain or old.is_wanted or _has_same_files(old):
            try:
                with FileLock(paths.all_sessions / ".moving.lock", mode=PRIVATE_FILE):
                    _move(_paths_before(paths, old.launch), paths, with_decisions=old.is_certain)
            except OSError as error:
                raise TianshuError(f"Cannot bring along the sessions of {old.launch}: {error.strerror}.") from None
            rules = "" if old.is_certain else " Its saved permissions and trust did not."
            return f"This folder was {old.launch}. Its sessions, checkpoints and memory came along.{rules}"
    return ""


def _has_same_files(old: Candidate) -> bool:
    latest, same = list(old.files.items())[-FILES_COMPARED:], 0
    for file, digest in latest:
        with suppress(OSError):  # A file that is newer than the session belongs to a fresh clone.
            same += file.is_file() and file.stat().st_mtime <= old.used_at and digest_of(file.read_bytes()) == digest
    return same * 2 > len(latest)


def _paths_before(paths: Paths, launch: Path) -> Paths:
    """Either the whole project has moved, or only the launch folder inside it."""
    inner = paths.launch.relative_to(paths.project).parts
    outer = len(launch.parts) - len(inner)
    project = Path(*launch.parts[:outer])
    has_stayed = launch.parts[outer:] != inner or (os.path.isdir(project) and project.resolve() == project)
    return replace(paths, launch=launch, origin=launch, project=paths.project if has_stayed else project)


def _places(paths: Paths, with_decisions: bool) -> list[Path]:
    """A folder that only has the same files could be a stranger's, so it gets neither the trust nor the `/tmp`."""
    private = [paths.project_state, paths.sandbox_storage / slug(paths.project)] if with_decisions else []
    return [project_folder(paths), history_file(paths), *private]


def _move(old: Paths, new: Paths, *, with_decisions: bool) -> None:
    """Sessions that were started in subfolders come along too. They go last, since they show that a move is due."""
    source, target = (old.launch, new.launch) if old.project == new.project else (old.project, new.project)
    stores = [(store, launch) for store, launch in abandoned(new.all_sessions) if launch.is_relative_to(source)]
    if any(is_open(store.folder, session_id) for store, _ in stores for session_id in store.ids()):
        raise TianshuError(f"This folder was {old.launch}, and Tianshu still runs in it. Close that one first.")
    if old.project != new.project:
        for before, after in zip(_places(old, with_decisions), _places(new, with_decisions), strict=True):
            if before.exists():
                merge_folders(before, after)
    for store, launch in stores:
        sessions = replace(new, origin=target / launch.relative_to(source)).sessions
        folders = {str(store.folder): str(sessions), str(source): str(target)}
        escaped = {escape_path(before): escape_path(after) for before, after in folders.items()}
        move_sessions(store, sessions, PathChange(folders), PathChange(escaped))
