"""Finds what commands did, by comparing snapshots."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import FileChange, FilesChanged, OtherFilesChanged
from tianshu_tui.rewind.checkpoints.activity import Activities, mark
from tianshu_tui.rewind.checkpoints.attribution import Attribution, ChangeSource, CommandPeriod, HeadMove, parents
from tianshu_tui.rewind.checkpoints.databases import database_of
from tianshu_tui.rewind.checkpoints.folders import as_logged, folder_changes, folders_above, is_chmod
from tianshu_tui.rewind.checkpoints.git_files import REF_MODE, GitFile, git_folder_of, parse_packed
from tianshu_tui.rewind.checkpoints.repositories import index_entries
from tianshu_tui.rewind.checkpoints.scanning import Scan
from tianshu_tui.rewind.checkpoints.snapshots import Snapshots
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    CHANGED,
    INODE,
    MAX_FILE_BYTES,
    SIZE,
    UNKNOWN,
    VersionChanges,
    blob_ids,
    escape_path,
    id_of,
    is_whole,
    lstat_or_none,
    size_of,
    stat_signature,
    whole_version,
)

MOVED_IN = "may be the only copy of a file that a command moved in"
# Any session writes these when a turn ends.
_NOTEBOOK = tuple(os.path.join(os.sep, ".tianshu", name) for name in ("notebook.md", ".gitignore"))
_NAMED_REF = re.compile(r"(?:logs/)?(refs/(?:heads|tags)/(.+))")

ChangeEntry = FilesChanged | OtherFilesChanged


class _Group(Value):
    """Changes that go into one entry of the log."""

    by: Literal["command", "unsure"]
    is_other: bool
    git_folder: str = ""
    reason: str = ""


class ChangeDetector:
    def __init__(self, snapshots: Snapshots, copies: CheckpointStore, activities: Activities) -> None:
        self.periods: list[CommandPeriod] = []  # The commands whose changes are not all logged yet.
        self.made: dict[str, tuple[str, str]] = {}  # The marks of the files that they were last found to have changed.
        self._snapshots = snapshots
        self._copies = copies
        self._activities = activities

    def detect(self, added: Sequence[Path], written: Collection[str], *, job_ran: bool) -> list[ChangeEntry]:
        """Takes a snapshot. The `written` files are those of file tools, which are covered wherever they are."""
        old, periods, self.made = self._snapshots.scan, list(self.periods), {}
        changes = self._snapshots.take(added, written)
        new = self._snapshots.scan
        activities = self._activities.since(old.began or new.began)
        if not old.began or not (periods or job_ran):
            return []
        known = Attribution(periods, job_ran, self._activities.session, activities)
        changes = {
            path: versions
            for path, versions in changes.items()
            if not known.was_made_by_others(path, old.files.get(path), new.files.get(path))
        }
        return self._entries(changes, old, written, known)

    def changes_since_saved(self, added: Sequence[Path], written: Collection[str]) -> list[ChangeEntry]:
        """Returns the changes after a crash. They are unsure, as nobody knows when the command ended."""
        versions, old = self._snapshots.load_saved()
        self._snapshots.take(added, written)
        now = self._snapshots.versions
        pairs = {path: (versions.get(path, ABSENT), now.get(path, ABSENT)) for path in versions.keys() | now.keys()}
        return self._entries({path: pair for path, pair in pairs.items() if pair[0] != pair[1]}, old, written, None)

    def _entries(
        self, changes: VersionChanges, old: Scan, written: Collection[str], known: Attribution | None
    ) -> list[ChangeEntry]:
        new, outside = self._snapshots.scan, self._snapshots.outside_git
        by_folder: dict[str, VersionChanges] = {"": {}}
        for path, versions in sorted((changes | self._object_changes(old, changes)).items()):
            if is_covered(path, old) and is_covered(path, new) and not (versions[1] and path.endswith(_NOTEBOOK)):
                by_folder.setdefault(git_folder_of(path, outside), {})[path] = versions
        work_files = by_folder.pop("")
        groups: dict[_Group, VersionChanges] = {}
        moved_by_git: dict[str, ChangeSource] = {}
        for folder, found in by_folder.items():
            if by := self._judge_git(folder, found, old, known, work_files, moved_by_git):
                current = self._checked_out(folder, found)
                for path, versions in self._with_packed_refs(folder, found).items():
                    ref = _NAMED_REF.fullmatch(GitFile.of(path, folder).name)
                    source: ChangeSource = by
                    if known and by == "command" and ref and ref[1] not in current:
                        source = known.of_other_ref(ref[2])
                    if source:
                        groups.setdefault(_Group(source, True, folder), {})[path] = versions
        inodes = {old.files[path][INODE] for path in work_files if path in old.files}
        unsure_arrivals = set()
        # Deletions come last, since one may be the half of a rename that is judged by its other half.
        for path, versions in sorted(work_files.items(), key=lambda change: not change[1][1]):
            is_ignored = path not in written and (old.is_ignored(path) or new.is_ignored(path))
            by, reason, now = "unsure", "", new.files.get(path)
            if known and path in moved_by_git and not any(period.names(path) for period in known.periods):
                by = moved_by_git[path]
            elif known:
                by = known.of_file(path, now, is_ignored=is_ignored)
                if by == "command" and now and now[INODE] not in inodes and known.may_be_moved_in(now):
                    by, reason = "unsure", MOVED_IN
                if now and by == "unsure" and not (versions[0] or is_ignored):
                    unsure_arrivals.add(now[:CHANGED])
                elif not now and path in old.files and old.files[path][:CHANGED] in unsure_arrivals:
                    by = "unsure"
            if by:
                groups.setdefault(_Group(by, is_ignored, reason=reason), {})[path] = versions
                # A database's other files are of use only with its main file as it was then.
                if (main := database_of(path)) not in work_files and (same := self._snapshots.versions.get(main)):
                    groups.setdefault(_Group(by, True), {})[main] = (same, same)
            if by == "command":
                self.made[escape_path(path)] = (mark(old.files.get(path)), mark(now))
        self._copy_to_session({path: pair for found in groups.values() for path, pair in found.items()})
        entries = [_entry(group, found) for group, found in groups.items() if found]
        if known and (
            folders := _commands_folders(old, new, known, [path for each in groups.values() for path in each])
        ):
            entries.append(FilesChanged("command", (), folders=as_logged(folders)))
        return entries

    def _object_changes(self, old: Scan, changes: VersionChanges) -> VersionChanges:
        """An object that is added harms nothing, so it counts only in a repository that is new."""
        new, store, found = self._snapshots.scan, self._snapshots.store, {}
        heads = [path for path, (before, _) in changes.items() if not before and os.path.basename(path) == "HEAD"]
        created = tuple(os.path.join(os.path.dirname(head), "objects") for head in heads)
        added = [path for path in new.objects.keys() - old.objects.keys() if path.startswith(created)]
        for path in (*added, *old.objects.keys() - new.objects.keys()):
            kept, version = f"{store.folder}/objects/{old.objects.get(path) or new.objects[path]}", UNKNOWN
            if status := lstat_or_none(kept):
                self._copies.link_whole(kept, id_of(version := whole_version(stat_signature(status))))
            found[path] = (ABSENT, version) if path in new.objects else (version, ABSENT)
        return found

    def _judge_git(
        self,
        folder: str,
        found: VersionChanges,
        old: Scan,
        known: Attribution | None,
        changed: VersionChanges,
        moved: dict[str, ChangeSource],
    ) -> ChangeSource:
        """Also adds to `moved` the work tree's files that git changed, and drops an index that was only refreshed."""
        files = {path: GitFile.of(path, folder) for path in found}
        moves = [move for path, file in files.items() if file.name == "logs/HEAD" for move in _new_moves(path, old)]
        is_damaged = any(file.name == "HEAD" and file.own == folder and not found[p][1] for p, file in files.items())
        by = known.of_git(folder, moves, is_damaged=is_damaged) if known else "unsure"
        roots = {index.file: root for root, index in self._snapshots.indexes.items()}
        for path in (path for path, file in files.items() if file.name == "index" and all(found[path])):
            before, after = (index_entries(self._read(version), self._snapshots.store) for version in found[path])
            if before is None or after is None:
                continue
            # An edit that git has stashed or discarded leaves no trace in the index, but the file now matches it.
            if path in roots and known and known.discards_edits:
                for info, _, name in (entry.partition("\t") for entry in after):
                    staged = os.path.normpath(f"{roots[path]}/{name}")
                    if staged in changed and id_of(changed[staged][1]) == info.split()[1]:
                        moved[staged] = by
            if before == after:
                del found[path]
            # A command that only stages or commits has not written those files.
            elif path in roots and any(move != "commit" for move, _ in moves):
                names = {entry.partition("\t")[2] for entry in before ^ after}
                moved |= {os.path.normpath(f"{roots[path]}/{name}"): by for name in names}
        return by

    def _checked_out(self, folder: str, found: VersionChanges) -> set[str]:
        """Lists the branches that a HEAD names, or named before, in each work tree that has changed."""
        heads = {os.path.join(GitFile.of(path, folder).own, "HEAD") for path in found}
        versions = {each for head in heads for each in found.get(head) or [self._snapshots.versions.get(head, ABSENT)]}
        return {os.fsdecode(self._read(version)).removeprefix("ref:").strip() for version in versions if version}

    def _with_packed_refs(self, folder: str, found: VersionChanges) -> VersionChanges:
        """Replaces the changes to files that hold refs by the changes to the refs, so that packing them is none."""
        files = {path: GitFile.of(path, folder) for path in found}
        result = {
            path: pair for path, pair in found.items() if not files[path].is_ref and files[path].name != "packed-refs"
        }

        def versions(path: str) -> tuple[str, str]:
            return found.get(path) or (now := self._snapshots.versions.get(path, ABSENT), now)

        for own in {files[path].own for path in found.keys() - result.keys()}:
            packed = [parse_packed(self._read(version)) for version in versions(os.path.join(own, "packed-refs"))]
            names = {file.name for file in files.values() if file.is_ref and file.own == own}
            for name in names | {name for name, _ in packed[0].items() ^ packed[1].items()}:
                loose = versions(path := os.path.normpath(f"{own}/{name}"))
                values = [
                    self._read(each) if each else refs.get(name) for each, refs in zip(loose, packed, strict=True)
                ]
                if values[0] != values[1]:
                    before, after = (f"{REF_MODE} {self._copies.write_blob(v)}" if v else ABSENT for v in values)
                    result[path] = (before, after)
        return result

    def _read(self, version: str) -> bytes:
        store = self._snapshots.store
        if not is_whole(version):
            return store.read_blobs(blob_ids(version)).get(id_of(version), b"")
        # The copier may replace a link by a copy at any moment.
        for _ in range(2):
            with suppress(FileNotFoundError):
                if path := store.find_whole(id_of(version)):
                    return path.read_bytes()
        return b""

    def _copy_to_session(self, changes: VersionChanges) -> None:
        # A later edit is merged with what the command left, and would overwrite that if it were only linked.
        mergeable = {
            path for path, (old, new) in changes.items() if old and is_whole(new) and size_of(new) <= MAX_FILE_BYTES
        }
        self._snapshots.copier.finish(mergeable.__contains__)
        versions = {version for pair in changes.values() for version in pair}
        whole = [id_of(version) for version in versions if is_whole(version)]
        self._snapshots.store.copy_to(self._copies, blob_ids(*versions), whole)


def is_covered(path: str, scan: Scan) -> bool:
    """The nearest root or left-out folder decides."""
    found = (up in scan.roots for up in (path, *parents(path)) if up in scan.roots or up in scan.left_out)
    return next(found, False)


def _commands_folders(old: Scan, new: Scan, known: Attribution, logged: list[str]) -> VersionChanges:
    """A folder's change is a command's by the rules for files, or if it follows from a change within it."""
    changes = folder_changes(old.folders, new.folders)
    # The sandbox makes and removes an empty `.tianshu` folder.
    paths = (path for path in changes if os.path.basename(path) != ".tianshu")
    changes = {path: changes[path] for path in paths if is_covered(path, old) and is_covered(path, new)}

    def is_commands(path: str) -> bool:
        now = stat_signature(status) if (status := lstat_or_none(path)) else None
        return known.of_file(path, now, is_ignored=old.is_ignored(path) or new.is_ignored(path)) == "command"

    sure = set(filter(is_commands, changes))
    above = folders_above([*logged, *sure]) if changes else ()
    return {path: pair for path, pair in changes.items() if path in sure or (path in above and not is_chmod(*pair))}


def _entry(group: _Group, found: VersionChanges) -> ChangeEntry:
    changes = tuple(FileChange(escape_path(path), *versions) for path, versions in found.items())
    if not group.is_other:
        return FilesChanged(group.by, changes, reason=group.reason)
    return OtherFilesChanged(group.by, changes, escape_path(group.git_folder), group.reason)


def _new_moves(reflog: str, old: Scan) -> list[HeadMove]:
    with suppress(OSError), open(reflog, "rb") as file:
        file.seek(old.files[reflog][SIZE] if reflog in old.files else 0)
        lines = re.findall(r"(?m)^[^\t\n]*\t([\w-]+)(?:.*?: (.*))?", file.read().decode(errors="replace"))
        return [(word.lower(), subject) for word, subject in lines]
    return []
