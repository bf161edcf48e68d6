"""Finds what commands did to the project, by comparing snapshots."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from tianshu_tui.protocol.entries import FileChange, FilesChanged
from tianshu_tui.rewind.checkpoints.attribution import (
    ChangeSource,
    CommandPeriod,
    ScanResult,
    attribute_by_time,
    is_newer,
    may_be_moved_in,
    scan_if_small,
)
from tianshu_tui.rewind.checkpoints.snapshots import Snapshots, VersionChanges
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    NOT_KEPT,
    UNKNOWN,
    FileContent,
    blob_ids,
    escape_path,
    is_kept,
    lstat_or_none,
    read_content,
)
from tianshu_tui.workspace.search.ignoring import IgnoreRules

_LISTING_INTERVAL_FACTOR = 20  # A large project spends at most a twentieth of the time being listed.
_MAX_BUFFERED_FILES = 100
_MAX_BUFFERED_BYTES = 1 << 20


class ChangeDetector:
    """A small project is scanned before and after each command. In a large one, ctimes tell who changed a file."""

    def __init__(self, project: Path, snapshots: Snapshots, copies: CheckpointStore) -> None:
        self._project = project
        self._snapshots = snapshots
        self._copies = copies
        self._taken_at = 0.0
        self._job_ran = False
        self.reset()

    def reset(self) -> None:
        self.tree = ""  # The last snapshot.
        self.periods: list[CommandPeriod] = []  # The commands since then.
        self._base_scan: ScanResult = {}  # The scan at that time.
        self._scan: ScanResult | None = None  # The latest scan.
        self._buffered: dict[str, FileContent | None] = {}  # Files as commands left them, until the next snapshot.

    @property
    def is_small(self) -> bool:
        return self._scan is not None

    @property
    def has_unlogged_changes(self) -> bool:
        """Whether a command may have changed something that the log lacks."""
        return bool(self._buffered) or any(not self.is_small or period.end > time.time() for period in self.periods)

    @property
    def seconds_until_due(self) -> float:
        """Returns the seconds until the next snapshot is worth its cost."""
        return self._taken_at + max(1, _LISTING_INTERVAL_FACTOR * self._snapshots.listing_seconds) - time.time()

    def may_have_missed(self, path: str) -> bool:
        if self.is_small:
            return path in map(self._path, self._buffered)
        return bool(self.periods) and attribute_by_time(path, self._taken_at, self.periods) is not None

    def changed_since_snapshot(self, path: str) -> bool:
        """Whether this file of a large project has changed since the last snapshot."""
        if self.is_small or not Path(path).is_relative_to(self._project) or not os.path.isfile(path):
            return False
        return bool((status := lstat_or_none(path)) and is_newer(status, self._taken_at))

    def not_covered(self, paths: Collection[str]) -> list[str]:
        """Returns the paths that snapshots do not cover, for display. A listed folder stands for its contents."""
        top = f"{self._project}/"
        inside = [name for path in paths if (name := path.removeprefix(top)) != path and name not in self._base_scan]
        with suppress(OSError):
            inside = self._snapshots.ignored(inside)
        names = [*inside, *(path for path in paths if not path.startswith(top))]
        folders = tuple(name for name in names if name.endswith("/"))
        return [name for name in names if not name.rstrip("/").startswith(folders)]

    def detect(self, watched: Collection[str], source: ChangeSource, *, force_snapshot: bool) -> list[FilesChanged]:
        """`source` says who was active since the last call. The `watched` files are tracked by `WrittenFiles`."""
        began, earlier = time.time(), self._scan
        self._job_ran |= source == "unsure"
        scan = scan_if_small(self._project) if self.is_small or not self.tree else None
        if earlier is None or scan is None:
            touched, can_wait = set(), earlier is None and self.seconds_until_due > 0
        else:
            touched = {name for name, _ in scan.items() ^ earlier.items() if self._path(name) not in watched}
            can_wait = not touched or (source == "command" and self._buffer(touched, scan))
        if self.tree and can_wait and not force_snapshot:
            self._scan = scan
            return []

        tree = self._snapshots.take()
        by_source: dict[ChangeSource, list[FileChange]] = {"command": []}
        if self.tree and (self.periods or self._job_ran):
            for name, by, before, after in self._changes(tree, touched, source):
                if before != after and self._path(name) not in watched:
                    by_source.setdefault(by, []).append(FileChange(escape_path(self._path(name)), before, after))
        found = [FilesChanged(by, tuple(changes)) for by, changes in by_source.items() if by and changes]
        self._copy_to_session(found)
        self.tree, self._taken_at, self._scan, self._base_scan = tree, began, scan, scan or {}
        self.periods = [period for period in self.periods if period.end > began]
        self._buffered, self._job_ran = {}, False
        return found

    def changes_since(self, tree: str, watched: Collection[str]) -> list[FilesChanged]:
        """Returns the changes since `tree` after a crash. They are unsure, as nobody knows when the command ended."""
        differences = self._snapshots.compare(tree, self._snapshots.take())
        paths = {self._path(name): versions for name, versions in differences.items()}
        changes = tuple(FileChange(escape_path(path), *paths[path]) for path in paths if path not in watched)
        return self._copy_to_session([FilesChanged("unsure", changes)] if changes else [])

    def _buffer(self, names: set[str], scan: ScanResult) -> bool:
        """Reads a few small files into memory, which is much faster than a snapshot. Returns False for too many."""
        buffered = names | self._buffered.keys()
        size = sum(scan[name].size for name in buffered if name in scan)
        if len(buffered) > _MAX_BUFFERED_FILES or size > _MAX_BUFFERED_BYTES:
            return False
        self._buffered |= {name: read_content(self._path(name)) for name in names}
        return True

    def _changes(
        self, tree: str, touched: set[str], source: ChangeSource
    ) -> Iterator[tuple[str, ChangeSource, str, str]]:
        differences = self._differences(tree)
        for name, (before, after) in differences.items():
            if name in self._buffered:
                content = self._buffered[name]
                if content and content.mode != NOT_KEPT:
                    self._copies.write_blob(content.data)
                left = content.version if content else ABSENT
                yield name, "command", before, left
                if name in touched:
                    yield name, source, left, after
            elif name in touched:
                yield name, source, before, after
            else:
                by_time = attribute_by_time(self._path(name), self._taken_at, self.periods)
                yield name, by_time or ("unsure" if self._job_ran else None), before, after
        by_commands = self._buffered.keys() | (touched if source == "command" else ())
        for name in self._snapshots.ignored(sorted(by_commands & self._base_scan.keys() - differences.keys())):
            yield name, "command", UNKNOWN, ABSENT

    def _differences(self, tree: str) -> VersionChanges:
        """Marks the earlier version as unknown where a new file may have been ignored or outside the project."""
        differences = self._snapshots.compare(self.tree, tree)
        moved = {before for before, _ in differences.values()}
        known, old_rules = blob_ids(*moved), self._old_rules(differences)
        for name, (before, after) in differences.items():
            is_new_content = is_kept(after) and not blob_ids(after) <= known
            if is_new_content and may_be_moved_in(self._path(name), self._taken_at, self.periods):
                differences[name] = (UNKNOWN, after)
            elif before == ABSENT:
                status = lstat_or_none(self._path(name))
                is_old = status and not is_newer(status, self._taken_at) and after not in moved
                if is_old or name in self._base_scan or _ignored(name, old_rules):
                    differences[name] = (UNKNOWN, after)
        return differences

    def _old_rules(self, differences: VersionChanges) -> dict[str, IgnoreRules]:
        """Returns the previous rules of each .gitignore that has changed, by folder."""
        return {
            name.removesuffix(".gitignore"): IgnoreRules(filter(None, os.fsdecode(data).splitlines()))
            for name, (before, _) in differences.items()
            if name.rpartition("/")[2] == ".gitignore"
            for data in self._snapshots.store.read_blobs(blob_ids(before)).values()
        }

    def _copy_to_session(self, found: list[FilesChanged]) -> list[FilesChanged]:
        versions = [version for entry in found for each in entry.changes for version in (each.before, each.after)]
        missing = {blob for blob in blob_ids(*versions) if not self._copies.has_loose(blob)}
        self._snapshots.store.copy_to(self._copies, missing)
        return found

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._project, name))


def _ignored(name: str, rules_by_folder: dict[str, IgnoreRules]) -> bool:
    for folder, rules in rules_by_folder.items():
        if name.startswith(folder):
            path = PurePosixPath(name.removeprefix(folder))
            if rules.is_ignored(str(path), False) or any(rules.is_ignored(str(up), True) for up in path.parents[:-1]):
                return True
    return False
