"""Stats every file that checkpoints cover. A folder is listed again only if it has changed."""

import fnmatch
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import chain

from msgspec import Struct, field

from tianshu_tui.base.atomic_write import TEMP_FILE_GLOB
from tianshu_tui.rewind.checkpoints.coverage import FolderRules, has_tool_marker
from tianshu_tui.rewind.checkpoints.folders import folder_version
from tianshu_tui.rewind.checkpoints.git_files import GitFile
from tianshu_tui.rewind.checkpoints.repositories import GitIndex
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    StatSignature,
    file_status,
    lstat_or_none,
    stat_signature,
    timestamp_lag,
)

MAX_IGNORED_FILES = 50_000  # In one ignored folder.
TIMEOUT_SECONDS = 20
ABANDONED_SECONDS = 300  # A younger temp file may belong to another session that is about to rename it.


class CannotSnapshot(Exception):
    """This project cannot have snapshots, and retrying will not help."""


class _TooManyFiles(Exception):
    pass


Signatures = dict[str, StatSignature]
_Group = tuple[list[str], list[StatSignature]]  # The files of one folder, and their signatures.
_NO_FILES: _Group = ([], [])


class Scan(Struct):
    began: float
    files: Signatures = field(default_factory=dict)  # `compare` fills it.
    groups: dict[str, _Group] = field(default_factory=dict)  # Scans share those that have not changed.
    objects: dict[str, str] = field(default_factory=dict)  # Git's objects and packs, with their names in a store.
    rules: dict[str, FolderRules] = field(default_factory=dict)  # For each folder that is covered.
    folders: dict[str, str] = field(default_factory=dict)  # The versions of those.
    left_out: set[str] = field(default_factory=set)  # Folders.
    roots: frozenset[str] = frozenset()

    def is_ignored(self, path: str) -> bool:
        return bool((rules := self.rules.get(os.path.dirname(path))) and rules.is_ignored(path))

    def compare(self, last: "Scan") -> tuple[Signatures, set[str]]:
        """Returns the files that are new or changed, and those that are gone. It skips the folders that are alike."""
        changed = [each for each in last.groups | self.groups if last.groups.get(each) is not self.groups.get(each)]
        old, new = last._signatures(changed), self._signatures(changed)
        touched = {path: now for path, now in new.items() if old.get(path) != now} if old else new
        self.files, gone = last.files | touched, old.keys() - new.keys() if old else set()
        for path in gone:
            del self.files[path]
        return touched, gone

    def _signatures(self, folders: list[str]) -> Signatures:
        return dict(chain.from_iterable(zip(*self.groups.get(each, _NO_FILES), strict=True) for each in folders))


class _Listing(Struct):
    signature: StatSignature | None  # None if the folder may change again without a new timestamp.
    version: str
    names: frozenset[str]
    files: list[str]
    folders: list[str]
    objects: dict[str, str]
    group: _Group = _NO_FILES  # What the last scan found.


class FolderScanner:
    def __init__(self, store: CheckpointStore, own: Collection[str]) -> None:
        """`own` lists Tianshu's folders, which may be inside the project."""
        self.crowded: set[str] = set()  # Ignored folders with too many files to cover.
        self.indexes: dict[str, GitIndex] = {}
        self._store = store
        self._own = own
        self._listings: dict[str, _Listing] = {}
        self._scan = self._last = Scan(0)
        self._count = 0  # Of the files that were scanned.

    def index(self, root: str) -> GitIndex:
        if not (root in self.indexes and self.indexes[root].is_current):
            self.indexes[root] = GitIndex(root, self._store)
        return self.indexes[root]

    def scan_git(self, folder: str) -> Scan:
        self._scan = Scan(time.time())
        self._visit_git(folder, folder)
        return self._scan

    def scan(self, roots: Sequence[str], git_folders: Sequence[str], single_files: Collection[str]) -> Scan:
        self._scan = scan = Scan(time.time(), roots=frozenset((*roots, *git_folders, *single_files)))
        try:
            for root in roots:
                self._visit(root, None, in_tool_folder=False, most=None)
            for folder in git_folders:
                self._visit_git(folder, folder)
        except RecursionError:
            raise CannotSnapshot("the project's folders are nested too deeply") from None
        others = [path for path in single_files if path not in scan.groups.get(os.path.dirname(path), _NO_FILES)[0]]
        scan.groups[""] = _group(others, file_status)
        self._last = scan
        return scan

    def _visit(self, folder: str, above: FolderRules | None, *, in_tool_folder: bool, most: int | None) -> None:
        """`most` is the count of files that the scan may reach, inside an ignored folder."""
        scan = self._scan
        if above:
            in_tool_folder = in_tool_folder or above.is_made_by_tool(folder, was_covered=folder in self._last.rules)
            is_skipped = folder in self._own or folder in self.crowded
            if is_skipped or (in_tool_folder and not above.tracks(folder, is_folder=True)):
                scan.left_out.add(folder)
                return
        if not (listing := self._list(folder, "")):
            return
        if above and has_tool_marker(listing.names) and not above.tracks(folder, is_folder=True):
            scan.left_out.add(folder)
            return
        if most is not None and self._count + len(listing.files) > most:
            raise _TooManyFiles
        index = self.index(folder) if ".git" in listing.names else None
        scan.rules[folder] = rules = FolderRules(folder, listing.names, above, index)
        scan.folders[folder] = listing.version
        self._stat(folder, listing)
        for child in listing.folders:
            if child.endswith(f"{os.sep}.git"):
                self._visit_git(child, child)
            elif most is None and rules.is_ignored(child, is_folder=True):
                self._visit_ignored(child, rules, in_tool_folder)
            else:
                self._visit(child, rules, in_tool_folder=in_tool_folder, most=most)

    def _visit_ignored(self, folder: str, above: FolderRules, in_tool_folder: bool) -> None:
        groups, count = self._scan.groups, len(self._scan.groups)
        try:
            self._visit(folder, above, in_tool_folder=in_tool_folder, most=self._count + MAX_IGNORED_FILES)
        except _TooManyFiles:
            while len(groups) > count:
                groups.popitem()
            self.crowded.add(folder)
            self._scan.left_out.add(folder)

    def _visit_git(self, folder: str, git_folder: str) -> None:
        if listing := self._list(folder, git_folder):
            self._stat(folder, listing)
            self._scan.objects |= listing.objects
            for child in listing.folders:
                self._visit_git(child, git_folder)

    def _stat(self, folder: str, listing: _Listing) -> None:
        try:
            group = listing.files, list(map(stat_signature, map(os.lstat, listing.files)))
        except OSError:
            group = _group(listing.files, lstat_or_none)
        if group != listing.group:
            listing.group = group
        self._scan.groups[folder] = listing.group
        self._count += len(listing.files)

    def _list(self, folder: str, git_folder: str) -> _Listing | None:
        if self._store.stopped:
            raise OSError("the session was closed")
        if time.time() - self._scan.began > TIMEOUT_SECONDS:
            raise CannotSnapshot(f"listing the project's files takes over {TIMEOUT_SECONDS} s")
        try:
            status = os.lstat(folder)
            if (known := self._listings.get(folder)) and known.signature == stat_signature(status):
                return known
            with os.scandir(folder) as found:
                entries = list(found)
        except PermissionError:
            self._scan.left_out.add(folder)
            return None
        except OSError:
            return None
        names = frozenset([entry.name for entry in entries])
        paths = [entry.path for entry in entries if entry.is_file(follow_symlinks=False) or entry.is_symlink()]
        has_folders = len(paths) < len(entries)
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)] if has_folders else []
        temporary = fnmatch.filter(names, TEMP_FILE_GLOB) if ".tmp" in "".join(names) else ()
        staged = [os.path.join(folder, name) for name in temporary]
        paths, objects = [path for path in paths if path not in staged] if staged else paths, {}
        if git_folder:
            parts = {path: GitFile.of(path, git_folder) for path in paths}
            objects = {path: name for path, file in parts.items() if (name := file.object_name)}
            paths = [path for path, file in parts.items() if path not in objects and not file.is_transient]
        _remove_abandoned(staged)
        is_settled = not staged and self._scan.began - status.st_ctime > timestamp_lag(status.st_ctime_ns)
        version = folder_version(status.st_mode, is_empty=not names)
        listing = _Listing(stat_signature(status) if is_settled else None, version, names, paths, folders, objects)
        self._listings[folder] = listing
        return listing


def _group(paths: list[str], get_status: Callable[[str], os.stat_result | None]) -> _Group:
    found = {path: stat_signature(status) for path in paths if (status := get_status(path))}
    return list(found), list(found.values())


def _remove_abandoned(staged: list[str]) -> None:
    """Removes the temp files of writes that were killed."""
    for path in staged:
        with suppress(OSError):
            if time.time() - os.lstat(path).st_ctime > ABANDONED_SECONDS:
                os.unlink(path)
