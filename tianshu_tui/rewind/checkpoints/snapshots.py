"""Gives every covered file a version whose content is kept. A project's sessions share the store, a cache."""

import os
import shutil
import stat
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from itertools import chain, filterfalse
from pathlib import Path

import msgspec

from tianshu_tui.base.atomic_write import PRIVATE_FILE
from tianshu_tui.base.threads import start_daemon_thread
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.policy.boundary import is_within
from tianshu_tui.rewind.checkpoints.copier import Copier
from tianshu_tui.rewind.checkpoints.git_files import git_folder_of, git_folders
from tianshu_tui.rewind.checkpoints.repositories import CleanBlob, GitIndex
from tianshu_tui.rewind.checkpoints.scanning import CannotSnapshot, FolderScanner, Scan
from tianshu_tui.rewind.checkpoints.storage import make_room, project_folder
from tianshu_tui.rewind.checkpoints.store import CheckpointStore, write_unsynced
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    CHANGED,
    MODE,
    NOT_KEPT,
    SIZE,
    SMALL_FILE_BYTES,
    StatSignature,
    VersionChanges,
    id_of,
    is_whole,
    lstat_or_none,
    mode_of,
    read_file,
    timestamp_lag,
    whole_version,
)
from tianshu_tui.workspace.search.ignoring import ignore_lines

MAX_NEW_FILES = 50_000
HASHED_FILES, HASHED_BYTES = 200, 1 << 20  # For more than this, git is asked first, and the rest is kept whole.
_UNSYNCED_SECONDS = 300  # Linux flushes a file to disk within about 35 seconds.
_MAX_SAVED_CHANGES = 2000

_Blobs = Iterable[CleanBlob]


class SavedSnapshot(Value):
    """What a later process compares the disk with, if this one is killed. Paths are joined by NULs."""

    paths: bytes
    versions: list[str]
    left_out: bytes
    roots: bytes
    objects: bytes
    version: int = 1


class Snapshots:
    def __init__(self, paths: Paths, session_id: str, limit: int) -> None:
        self.store = CheckpointStore(project_folder(paths) / "snapshots")
        shared = git_folders(paths.project)[1]
        is_outside = shared != paths.project / ".git" and (shared / "objects").is_dir()
        self.outside_git = (str(shared),) if is_outside else ()  # As in a linked worktree or a submodule.
        self._paths = paths
        self._session_id = session_id
        self._limit = limit
        self._scanner = FolderScanner(self.store, {str(paths.home), str(paths.all_sessions)})
        self.crowded = self._scanner.crowded
        self.indexes = self._scanner.indexes
        self._saved_file = self.store.folder / f"saved-{session_id}"
        self.reset()

    def reset(self) -> None:
        self.scan = Scan(0)
        self.versions: dict[str, str] = {}
        self.copier = Copier(self.store, self._make_room)
        self._unsettled: set[str] = set()  # Within one tick of the clock, a second change leaves the same signature.
        self._linked: set[str] = set()
        self._unlinked: set[str] = set()  # Git's objects that could be neither linked nor copied.
        self._since_saved: dict[str, str] | None = None

    @property
    def is_taken(self) -> bool:
        return bool(self.scan.began)

    @property
    def is_intact(self) -> bool:
        """Any session may evict the store."""
        return not self.is_taken or (self.store.folder / "ready").exists()

    def uncovered(self) -> list[str]:
        """Lists the files and folders whose content could not be brought back after a write."""
        work_files = (path for path in self.copier.uncopied(self.versions) if not git_folder_of(path, self.outside_git))
        return [*work_files, *self.crowded, *self._unlinked]

    def take(self, added: Sequence[Path], single_files: Collection[str]) -> VersionChanges:
        """Returns what differs from the last snapshot. Raises `CannotSnapshot` or `OSError`."""
        roots = [str(self._paths.project), *(str(each) for each in added if not is_within(each, [self._paths.project]))]
        if is_within(Path.home().resolve(), roots[:1]):
            raise CannotSnapshot("the project is a whole home folder")
        roots = [root for root in roots if not is_within(Path.home().resolve(), [root])]
        if not self.is_intact:
            raise OSError("its store was deleted")
        asked = {} if self.is_taken else self._set_up()
        last, scan = self.scan, self._scanner.scan(roots, self.outside_git, single_files)
        self._link_objects(scan.objects)
        touched, gone = scan.compare(last)
        touched |= {path: scan.files[path] for path in self._unsettled if path in scan.files}
        versions = self._keep(touched, gone, scan, asked)
        versions |= dict.fromkeys(gone, ABSENT)
        self.scan, self._unsettled = scan, _unsettled(touched, scan.began)
        (self.store.folder / "ready").touch(PRIVATE_FILE)
        if not last.began:
            self.versions = versions
            return {}
        changes = {path: (old, new) for path, new in versions.items() if (old := self.versions.get(path, "")) != new}
        for path, (_, new) in changes.items():
            if new:
                self.versions[path] = new
            else:
                del self.versions[path]
            if self._since_saved is not None:
                self._since_saved[path] = new
        return changes

    def save(self) -> None:
        """Writes all versions once, and from then on those that differ."""
        changes_file, scan = Path(f"{self._saved_file}-changes"), self.scan
        if self._since_saved is None or len(self._since_saved) > _MAX_SAVED_CHANGES:
            write_unsynced(self._saved_file, _encode(self.versions, Scan(0)))
            self._since_saved = {}
        write_unsynced(changes_file, _encode(self._since_saved, scan))

    def load_saved(self) -> tuple[dict[str, str], Scan]:
        """Returns what `save` wrote. The scan has no signatures or rules."""
        versions: dict[str, str] = {}
        try:
            for file in (self._saved_file, Path(f"{self._saved_file}-changes")):
                saved = msgspec.msgpack.decode(file.read_bytes(), type=SavedSnapshot)
                versions |= zip(_split(saved.paths), saved.versions, strict=True)
        except (ValueError, FileNotFoundError):
            raise CannotSnapshot("Tianshu was stopped during a command, and its snapshot is gone") from None
        if str(self._paths.project) not in _split(saved.roots):
            raise CannotSnapshot("Tianshu was stopped during a command, and the folder has moved since")
        names = _split(saved.objects)
        objects = dict(zip(names[::2], names[1::2], strict=True))
        return versions, Scan(
            0, objects=objects, left_out={*_split(saved.left_out)}, roots=frozenset(_split(saved.roots))
        )

    def delete_saved(self) -> None:
        with suppress(OSError):
            self._saved_file.unlink()
            os.unlink(f"{self._saved_file}-changes")

    def _set_up(self) -> dict[GitIndex, Future[_Blobs]]:
        """Git is asked about a large project while its files are scanned."""
        self._drop_unsynced_copies()
        self.store.create()
        own, shared = git_folders(self._paths.project)
        index = lstat_or_none(str(own / "index"))
        if not index or index.st_size < 100 * HASHED_FILES:  # An entry of the index takes about 100 bytes.
            return {}
        for source in ignore_lines(shared / "objects/info/alternates"):
            self._link_objects(self._scanner.scan_git(str((shared / "objects" / source).resolve().parent)).objects)
        self._link_objects(self._scanner.scan_git(str(shared)).objects)
        top = self._scanner.index(str(self._paths.project))
        return {top: start_daemon_thread(top.clean_blobs)}

    def _drop_unsynced_copies(self) -> None:
        """Copies are never synced, so a crash of the machine may have damaged the last ones before a boot."""
        ready = lstat_or_none(f"{self.store.folder}/ready")
        if ready and ready.st_mtime < time.time() - time.monotonic():  # The monotonic clock starts at boot.
            for file in self.store.folder.glob("files/*"):
                if file.stat().st_ctime > ready.st_mtime - _UNSYNCED_SECONDS:
                    file.unlink()

    def _link_objects(self, objects: dict[str, str]) -> None:
        """Hard links survive `git gc` and the deletion of the repository. Another disk needs a copy."""
        for path in objects.keys() - self._linked:
            if not self.store.link_object(path, objects[path]) and (status := lstat_or_none(path)):
                if status.st_size <= self._limit // 4 and self._make_room(status.st_size) == status.st_size:
                    self.store.copy_object(path, objects[path])
                else:
                    self._unlinked.add(path)
            self._linked.add(path)

    def _keep(
        self,
        touched: dict[str, StatSignature],
        gone: Collection[str],
        scan: Scan,
        asked: dict[GitIndex, Future[_Blobs]],
    ) -> dict[str, str]:
        # Making or removing a link changes a file's ctime, but not its version.
        kept = self.copier.versions
        same = {path: whole_version(touched[path]) for path in kept.keys() & touched.keys()}
        versions = {path: version for path, version in same.items() if id_of(version) == id_of(kept[path])}
        rest = {path: signature for path, signature in touched.items() if path not in versions} if versions else touched
        gone = [*gone, *(path for path in same if path not in versions)]
        if len(rest) > HASHED_FILES or sum(signature[SIZE] for signature in rest.values()) > HASHED_BYTES:
            versions |= self._held_by_git(rest, scan, asked)
        paths = sorted(filterfalse(versions.__contains__, rest), key=lambda path: (rest[path][SIZE], path))
        if len(paths) > MAX_NEW_FILES and sum(not scan.is_ignored(path) for path in paths) > MAX_NEW_FILES:
            raise CannotSnapshot(f"the project has over {MAX_NEW_FILES:,} files that git neither holds nor ignores")
        whole, free_bytes = {}, HASHED_BYTES
        for number, path in enumerate(paths):
            signature, old = rest[path], self.versions.get(path, ABSENT)
            free_bytes -= signature[SIZE]
            # A small file that was hashed is hashed again, so that touching it is not taken for a change.
            is_hashed = (old and not is_whole(old) and signature[SIZE] <= HASHED_BYTES) or stat.S_ISLNK(signature[MODE])
            if is_hashed or (free_bytes >= 0 and number < HASHED_FILES and signature[SIZE] <= SMALL_FILE_BYTES):
                content = read_file(path, signature)
                kept_blob = content.mode != NOT_KEPT and self.store.write_blob(content.data)
                versions[path] = f"{content.mode} {kept_blob}" if kept_blob else content.version
            else:
                whole[path] = whole_version(signature)
        self.copier.keep(whole, gone, self._limit // 2)
        versions |= whole
        return versions

    def _held_by_git(
        self, files: dict[str, StatSignature], scan: Scan, asked: dict[GitIndex, Future[_Blobs]]
    ) -> dict[str, str]:
        blobs: list[_Blobs] = []
        indexes = {rules.index for rules in scan.rules.values() if rules.index}
        for index in indexes:
            with suppress(OSError, ValueError):
                if index in asked:
                    blobs.append(asked[index].result())
                elif not self.is_taken or any(_is_tracked(path, scan) for path in files):
                    blobs.append(index.clean_blobs())
        # A size that differs shows converted line ends. Git may have looked before a very recent change.
        settled, mode = int((scan.began - 0.05) * 1e9) if asked else sys.maxsize, cache(mode_of)
        return {
            path: f"{mode(signature[MODE])} {blob}"
            for path, blob, size in chain(*blobs)
            if (signature := files.get(path)) and size == signature[SIZE] and signature[CHANGED] < settled
        }

    def _make_room(self, size: int) -> int:
        if size < self._limit // 32:
            return size
        # The versions that are just being replaced are still needed too.
        current = {id_of(each) for each in (*self.copier.versions.values(), *self.versions.values()) if is_whole(each)}
        fits = make_room(size, self._limit, self._paths, self._session_id, current)
        return min(fits, shutil.disk_usage(self.store.folder).free // 2)


def _is_tracked(path: str, scan: Scan) -> bool:
    return bool((rules := scan.rules.get(os.path.dirname(path))) and rules.tracks(path, is_folder=False))


def _unsettled(files: dict[str, StatSignature], began: float) -> set[str]:
    recent = int((began - timestamp_lag(0)) * 1e9)
    times = ((path, signature[CHANGED]) for path, signature in files.items() if signature[CHANGED] > recent)
    return {path for path, changed in times if changed / 1e9 + timestamp_lag(changed) >= began}


def _encode(versions: dict[str, str], scan: Scan) -> bytes:
    objects = _join(name for pair in scan.objects.items() for name in pair)
    saved = SavedSnapshot(_join(versions), list(versions.values()), _join(scan.left_out), _join(scan.roots), objects)
    return msgspec.msgpack.encode(saved)


def _join(paths: Iterable[str]) -> bytes:
    return os.fsencode("\0".join(paths))


def _split(joined: bytes) -> list[str]:
    return os.fsdecode(joined).split("\0") if joined else []
