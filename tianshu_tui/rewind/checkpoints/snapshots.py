"""Takes snapshots of the project as git trees. The project's sessions share the store, which is only a cache."""

import os
import re
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock

from tianshu_tui.base.atomic_write import PRIVATE_FILE, TEMP_FILE_GLOB, make_private_folder
from tianshu_tui.config.paths import Paths
from tianshu_tui.rewind.checkpoints.first_snapshot import git_folders, import_git_index
from tianshu_tui.rewind.checkpoints.storage import project_folder
from tianshu_tui.rewind.checkpoints.store import TIMEOUT_SECONDS, CheckpointStore, StoreGitError, write_unsynced
from tianshu_tui.rewind.checkpoints.versions import ABSENT, MAX_FILE_BYTES, NOT_KEPT, lstat_or_none, not_kept
from tianshu_tui.workspace.git.formats import join_lines, split_names
from tianshu_tui.workspace.search.ignoring import ALWAYS_IGNORED, ignore_lines

MAX_NEW_FILES = 50_000
MAX_LOOSE_OBJECTS = 500
LISTING_TIMEOUT_SECONDS = 5
ABANDONED_SECONDS = 300  # A younger temp file may belong to another session that is about to rename it.
_UNSYNCED_SECONDS = 300  # Linux flushes a file to disk within about 35 seconds.
_SMALL_FILE_BYTES = 64 << 10
_RAW_DIFF = re.compile(r":(\d+) (\d+) (\w+) (\w+) (\w)\0([^\0]*)\0")
_REMOVED = f"0 {'0' * 40}"

VersionChanges = dict[str, tuple[str, str]]  # Maps a project-relative name to its versions before and after.


class CannotSnapshot(Exception):
    """This project cannot have snapshots, and retrying will not help."""


class Snapshots:
    def __init__(self, paths: Paths) -> None:
        self.store = CheckpointStore(project_folder(paths) / "snapshots", paths.project)
        self.free_bytes = 0  # How many bytes of new content may still be stored.
        self.listing_seconds = 0.0
        self._paths = paths
        self._latest = self.store.folder / "latest"  # Holds the index's tree id, unless the index is being changed.

    def take(self) -> str:
        """Returns the id of a tree."""
        if not self.store.program:
            raise CannotSnapshot("git is not installed")
        if Path.home().resolve().is_relative_to(self._paths.project):
            raise CannotSnapshot("the project is a whole home folder")
        make_private_folder(self.store.folder.parent)
        with FileLock(f"{self.store.folder}.lock", timeout=TIMEOUT_SECONDS, mode=PRIVATE_FILE):
            try:
                return self._take()
            except StoreGitError:
                pass  # A file may have changed while git read it.
            try:
                return self._take()
            except StoreGitError:
                self.discard()
                raise

    def discard(self) -> None:
        if not self.store.stopped:
            shutil.rmtree(self.store.folder, ignore_errors=True)

    def compare(self, old: str, new: str) -> VersionChanges:
        found = _RAW_DIFF.findall(os.fsdecode(self.store.git("diff-tree", "-r", "-z", old, new))) if old != new else []
        return {
            name: (ABSENT if how == "A" else f"{old_mode} {old_id}", ABSENT if how == "D" else f"{mode} {new_id}")
            for old_mode, mode, old_id, new_id, how, name in found
        }

    def ignored(self, names: list[str]) -> list[str]:
        # The dot keeps a name that starts with a colon from being read as a pattern.
        paths = join_lines([f"./{name}" for name in names], "\0")
        output = self.store.git("check-ignore", "-z", "--stdin", stdin=paths) if names else b""
        return [name.removeprefix("./") for name in split_names(output)]

    def _take(self) -> str:
        (self.store.folder / "index.lock").unlink(missing_ok=True)  # We hold the file lock, so this one is stale.
        tracked = [] if self._is_ready() else self._set_up()
        os.utime(self.store.folder)
        changed, deleted = self._list_changes()
        entries, to_store = self._choose_files_to_store(dict.fromkeys(tracked, ABSENT) | changed)
        if deleted or entries or to_store or not self._latest.exists():
            self._set_index_entries(dict.fromkeys(deleted, _REMOVED) | entries)
            if to_store:
                self._store_files(to_store)
            write_unsynced(self._latest, self.store.git("write-tree", "--missing-ok").strip())
            (self.store.folder / "ready").touch(PRIVATE_FILE)
        return self._latest.read_text()

    def _is_ready(self) -> bool:
        """The store is never fsynced and git does not verify objects, so the last writes are checked after a boot."""
        if not (ready := lstat_or_none(f"{self.store.folder}/ready")):
            return False
        if ready.st_mtime > time.time() - time.monotonic():  # The monotonic clock starts at boot.
            return True
        self._latest.unlink(missing_ok=True)
        objects = (self.store.folder / "objects").glob("??/*")
        last = (file for file in objects if file.stat().st_mtime > ready.st_mtime - _UNSYNCED_SECONDS)
        try:
            self.store.git("write-tree", "--missing-ok")
        except StoreGitError:
            return False
        return all(self.store.has_loose(file.parent.name + file.name) for file in last)

    def _set_up(self) -> list[str]:
        project = self._paths.project
        self.discard()
        self.store.create()
        own = [path for path in (self._paths.home, self._paths.sessions.parent) if path.is_relative_to(project)]
        rules = [*ALWAYS_IGNORED, *ignore_lines(git_folders(project)[1] / "info/exclude"), ".tianshu-*.tmp"]
        rules += ["/" + re.sub(r"[*?[\\]", r"\\\g<0>", path.relative_to(project).as_posix()) for path in own]
        write_unsynced(self.store.folder / "info/exclude", join_lines(rules))
        return import_git_index(self.store, project, self.free_bytes)

    def _list_changes(self) -> tuple[dict[str, str], list[str]]:
        """Returns the files that may differ from the index, with their indexed versions, and the deleted files."""
        began = time.monotonic()
        try:
            with ThreadPoolExecutor(1) as executor:
                listed = executor.submit(self.store.git, "diff-files", "-z", seconds=LISTING_TIMEOUT_SECONDS)
                new = self._new_files()
                known = _RAW_DIFF.findall(os.fsdecode(listed.result()))
            self.listing_seconds = time.monotonic() - began
            # Git skips a nested repository unless the index has a file in it, so a placeholder is added.
            placeholders: set[str] = set()
            while nested := {f"{name}.tianshu-0.tmp" for name in new if name.endswith("/")} - placeholders:
                placeholders |= nested
                self._set_index_entries(dict.fromkeys(nested, f"{NOT_KEPT} {'1' * 40}"))
                new = self._new_files()
        except TimeoutError:
            raise CannotSnapshot(f"listing the project's files takes over {LISTING_TIMEOUT_SECONDS} s") from None
        changed = {name: f"{mode} {blob}" for mode, _, blob, _, how, name in known if how != "D"}
        return dict.fromkeys(new, ABSENT) | changed, [*placeholders, *(entry[5] for entry in known if entry[4] == "D")]

    def _new_files(self) -> list[str]:
        """Lists the files that the index lacks. It also removes the temp files of writes that were killed."""
        others = ("--others", "--exclude-standard", f"--exclude=!{TEMP_FILE_GLOB}")
        listing = self.store.git("ls-files", *others, "-z", seconds=LISTING_TIMEOUT_SECONDS)
        if listing.count(0) > MAX_NEW_FILES:
            raise CannotSnapshot(f"the project has over {MAX_NEW_FILES:,} files that git neither tracks nor ignores")
        names = split_names(listing)
        staged = {name for name in names if fnmatchcase(name.rpartition("/")[2], TEMP_FILE_GLOB)}
        for path in (self._paths.project / name for name in staged):
            with suppress(OSError):
                if time.time() - path.lstat().st_ctime > ABANDONED_SECONDS:
                    path.unlink()
        return [name for name in names if name not in staged]

    def _choose_files_to_store(self, changed: dict[str, str]) -> tuple[dict[str, str], list[str]]:
        """Returns index entries for files that are not stored, and the names of files to store, small ones first."""
        entries, to_store, files = {}, [], []
        for name, indexed in changed.items():
            status = lstat_or_none(f"{self._paths.project}/{name}")
            if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                files.append((status.st_size, name, status))
            elif indexed:
                entries[name] = _REMOVED
        for size, name, status in sorted(files):
            # A large file that did not fit once is not retried, or a data set would use up every turn's budget.
            skipped_before = changed[name].startswith(NOT_KEPT) and changed[name] == not_kept(status).version
            readable = stat.S_ISLNK(status.st_mode) or os.access(f"{self._paths.project}/{name}", os.R_OK)
            if readable and size <= min(self.free_bytes, _SMALL_FILE_BYTES if skipped_before else MAX_FILE_BYTES):
                self.free_bytes -= size
                self.store.added += size
                to_store.append(name)
            elif not skipped_before:
                entries[name] = not_kept(status).version
        return entries, sorted(to_store)

    def _store_files(self, names: list[str]) -> None:
        """Many files go into one pack, which is faster and smaller. Git before 2.37 would make a pack for each."""
        version = re.findall(rb"\d+", self.store.git("version")) if len(names) > MAX_LOOSE_OBJECTS else []
        packed = ("-c", "core.bigFileThreshold=1") if [*map(int, version)] >= [2, 37] else ()
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self.store.git(*packed, *update, stdin=join_lines(names, "\0"))

    def _set_index_entries(self, versions: dict[str, str]) -> None:
        self._latest.unlink(missing_ok=True)
        if versions:
            entries = [f"{version}\t{name}" for name, version in versions.items()]
            self.store.git("update-index", "--replace", "-z", "--index-info", stdin=join_lines(entries, "\0"))
