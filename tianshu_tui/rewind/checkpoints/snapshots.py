"""The project's files as git trees. The store is shared by the project's sessions, and only ever a cache."""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock

from tianshu_tui.base.atomic_write import PRIVATE_FILE, STAGED, make_private_folder
from tianshu_tui.config.paths import Paths
from tianshu_tui.rewind.checkpoints.repository import GIT_SECONDS, GitFailed, Repository, write_unsynced
from tianshu_tui.rewind.checkpoints.seeding import git_folders, seed
from tianshu_tui.rewind.checkpoints.space import project_folder
from tianshu_tui.rewind.checkpoints.versions import ABSENT, LARGEST_FILE, NOT_KEPT, not_kept, status_of
from tianshu_tui.workspace.git.formats import join_lines
from tianshu_tui.workspace.search.ignoring import JUNK, ignore_lines

MOST_NEW_FILES = 50_000
MOST_LOOSE = 500
LISTING_SECONDS = 5
ABANDONED_SECONDS = 300  # Until then, a staged file may be another session's, which is about to rename it.
_UNSYNCED_SECONDS = 300  # Linux writes a file back within about 35.
_SMALL_FILE = 64 << 10
_RAW_DIFF = re.compile(r":(\d+) (\d+) (\w+) (\w+) (\w)\0([^\0]*)\0")
_REMOVED = f"0 {'0' * 40}"

Differences = dict[str, tuple[str, str]]  # By name from the project on: the version before, and after.


class OutOfReach(Exception):
    """This folder gets no snapshots, and trying again is of no use."""


class Snapshots:
    def __init__(self, paths: Paths) -> None:
        self.store = Repository(project_folder(paths) / "snapshots", paths.project)
        self.room = 0  # Bytes of new content that may still be stored.
        self.listing_seconds = 0.0
        self._paths = paths
        self._latest = self.store.folder / "latest"  # The index's tree. Missing while the index is being changed.

    def take(self) -> str:
        """Returns the id of a tree."""
        if not self.store.program:
            raise OutOfReach("git is not installed")
        if Path.home().resolve().is_relative_to(self._paths.project):
            raise OutOfReach("the project is a whole home folder")
        make_private_folder(self.store.folder.parent)
        with FileLock(f"{self.store.folder}.lock", timeout=GIT_SECONDS, mode=PRIVATE_FILE):
            try:
                return self._take()
            except GitFailed:
                pass  # A file may have changed while git read it.
            try:
                return self._take()
            except GitFailed:
                self.discard()
                raise

    def discard(self) -> None:
        if not self.store.stopped:
            shutil.rmtree(self.store.folder, ignore_errors=True)

    def compare(self, old: str, new: str) -> Differences:
        found = _RAW_DIFF.findall(os.fsdecode(self.store.git("diff-tree", "-r", "-z", old, new))) if old != new else []
        return {
            name: (ABSENT if how == "A" else f"{old_mode} {old_id}", ABSENT if how == "D" else f"{mode} {new_id}")
            for old_mode, mode, old_id, new_id, how, name in found
        }

    def ignored(self, names: list[str]) -> list[str]:
        # The dot keeps a name that starts with a colon from being read as a pattern.
        asked = join_lines([f"./{name}" for name in names], "\0")
        answer = self.store.git("check-ignore", "-z", "--stdin", stdin=asked) if names else b""
        return [name.removeprefix("./") for name in os.fsdecode(answer).split("\0")[:-1]]

    def _take(self) -> str:
        (self.store.folder / "index.lock").unlink(missing_ok=True)  # Left by a kill: the lock is ours now.
        tracked = [] if self._is_ready() else self._set_up()
        os.utime(self.store.folder)
        changed, gone = self._list()
        described, read = self._sort_out(dict.fromkeys(tracked, ABSENT) | changed)
        if gone or described or read or not self._latest.exists():
            self._describe(dict.fromkeys(gone, _REMOVED) | described)
            if read:
                self._read(read)
            write_unsynced(self._latest, self.store.git("write-tree", "--missing-ok").strip())
            (self.store.folder / "ready").touch(PRIVATE_FILE)
        return self._latest.read_text()

    def _is_ready(self) -> bool:
        """Nothing here is synced, and git trusts an object by its name. So the last writes are checked after a boot."""
        if not (ready := status_of(f"{self.store.folder}/ready")):
            return False
        if ready.st_mtime > time.time() - time.monotonic():  # That clock starts with the machine.
            return True
        self._latest.unlink(missing_ok=True)
        objects = (self.store.folder / "objects").glob("??/*")
        last = (file for file in objects if file.stat().st_mtime > ready.st_mtime - _UNSYNCED_SECONDS)
        try:
            self.store.git("write-tree", "--missing-ok")
        except GitFailed:
            return False
        return all(self.store.has_loose(file.parent.name + file.name) for file in last)

    def _set_up(self) -> list[str]:
        project = self._paths.project
        self.discard()
        self.store.create()
        own = [path for path in (self._paths.home, self._paths.sessions.parent) if path.is_relative_to(project)]
        rules = [*JUNK, *ignore_lines(git_folders(project)[1] / "info/exclude"), ".tianshu-*.tmp"]
        rules += ["/" + re.sub(r"[*?[\\]", r"\\\g<0>", path.relative_to(project).as_posix()) for path in own]
        write_unsynced(self.store.folder / "info/exclude", join_lines(rules))
        return seed(self.store, project, self.room)

    def _list(self) -> tuple[dict[str, str], list[str]]:
        """Files that may differ from the index, with their versions there; and those that are gone."""
        began = time.monotonic()
        try:
            with ThreadPoolExecutor(1) as beside:
                listed = beside.submit(self.store.git, "diff-files", "-z", seconds=LISTING_SECONDS)
                new = self._new_files()
                known = _RAW_DIFF.findall(os.fsdecode(listed.result()))
            self.listing_seconds = time.monotonic() - began
            # Git stays out of a repository within the project, unless the index has a file there.
            entered: set[str] = set()
            while nested := {f"{name}.tianshu-0.tmp" for name in new if name.endswith("/")} - entered:
                entered |= nested
                self._describe(dict.fromkeys(nested, f"{NOT_KEPT} {'1' * 40}"))
                new = self._new_files()
        except TimeoutError:
            raise OutOfReach(f"listing the project's files takes over {LISTING_SECONDS} s") from None
        changed = {name: f"{mode} {blob}" for mode, _, blob, _, how, name in known if how != "D"}
        return dict.fromkeys(new, ABSENT) | changed, [*entered, *(entry[5] for entry in known if entry[4] == "D")]

    def _new_files(self) -> list[str]:
        """This walks the whole project anyway, so it also clears away what a killed write has left."""
        others = ("--others", "--exclude-standard", f"--exclude=!{STAGED}")
        listing = self.store.git("ls-files", *others, "-z", seconds=LISTING_SECONDS)
        if listing.count(0) > MOST_NEW_FILES:
            raise OutOfReach(f"the project has over {MOST_NEW_FILES:,} files that git neither tracks nor ignores")
        names = os.fsdecode(listing).split("\0")[:-1]
        staged = {name for name in names if fnmatchcase(name.rpartition("/")[2], STAGED)}
        for name in staged:
            _remove_if_abandoned(self._paths.project / name)
        return [name for name in names if name not in staged]

    def _sort_out(self, changed: dict[str, str]) -> tuple[dict[str, str], list[str]]:
        """Which files are only described, and which are read. The smallest get the room first."""
        described, read, files = {}, [], []
        for name, indexed in changed.items():
            status = status_of(f"{self._paths.project}/{name}")
            if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                files.append((status.st_size, name, status))
            elif indexed:
                described[name] = _REMOVED
        for size, name, status in sorted(files):
            # A data set that found no room once does not get more of it with every turn.
            passed_over = changed[name].startswith(NOT_KEPT) and changed[name] == not_kept(status).version
            readable = stat.S_ISLNK(status.st_mode) or os.access(f"{self._paths.project}/{name}", os.R_OK)
            if readable and size <= min(self.room, _SMALL_FILE if passed_over else LARGEST_FILE):
                self.room -= size
                self.store.added += size
                read.append(name)
            elif not passed_over:
                described[name] = not_kept(status).version
        return described, sorted(read)

    def _read(self, names: list[str]) -> None:
        """Many files go into one pack, which is quicker and far smaller. Before 2.37, git would make one for each."""
        version = re.findall(rb"\d+", self.store.git("version")) if len(names) > MOST_LOOSE else []
        packed = ("-c", "core.bigFileThreshold=1") if [*map(int, version)] >= [2, 37] else ()
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self.store.git(*packed, *update, stdin=join_lines(names, "\0"))

    def _describe(self, versions: dict[str, str]) -> None:
        self._latest.unlink(missing_ok=True)
        if versions:
            self.store.git("update-index", "--replace", "-z", "--index-info", stdin=_entries(versions.items()))


def _remove_if_abandoned(staged: Path) -> None:
    with suppress(OSError):
        if time.time() - staged.lstat().st_ctime > ABANDONED_SECONDS:
            staged.unlink()


def _entries(versions: Iterable[tuple[str, str]]) -> bytes:
    return join_lines([f"{version}\t{name}" for name, version in versions], "\0")
