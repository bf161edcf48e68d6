"""Reads file changes from a session's log. There is only one disk, so they are read across all branches, in order."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import (
    BranchLeft,
    Checkpoint,
    FilesChanged,
    Irreversible,
    Notice,
    OtherFilesChanged,
    Rewound,
    TurnEnded,
    UserMessage,
)
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    MAX_FILE_BYTES,
    NOT_KEPT,
    FileContent,
    LargeContent,
    blob_ids,
    git_mode,
    id_of,
    is_whole,
    read_content,
    size_of,
    unescape_path,
)
from tianshu_tui.session.log import ROOT, Record, SessionLog


class LoggedChange(Value):
    by: str
    before: str
    after: str
    reason: str
    git_folder: str


class ChangedFile(Value):
    path: Path
    before: bytes | None  # None where there is no file.
    now: bytes | None
    modes: tuple[str, str]  # Git's modes before and now. Ignore the bytes of a side that is `NOT_KEPT`.


def records_after(log: SessionLog, point: int) -> list[Record]:
    """Returns the later records that are about files."""
    later = (record for record in list(log.records.values()) if record.id > point)
    return [record for record in later if isinstance(record.entry, FilesChanged | OtherFilesChanged | Irreversible)]


def step_back(log: SessionLog, left: int) -> list[Record]:
    """Returns what a rewind did to the files, given the record with which it left its branch."""
    found = []
    for record in (record for record in list(log.records.values()) if record.id > left):
        if isinstance(record.entry, FilesChanged | OtherFilesChanged):
            found.append(record)
        elif isinstance(record.entry, BranchLeft | Rewound | Notice | UserMessage):
            break
    return found


def last_turn(log: SessionLog) -> int | None:
    """Returns the id of the record just before the last turn of this branch."""
    point, in_turn = None, False
    for record in log.branch():
        if isinstance(record.entry, UserMessage) and not in_turn:
            point, in_turn = record.parent, True
        elif isinstance(record.entry, TurnEnded):
            in_turn = False
    return point


def last_edit(log: SessionLog) -> Record | None:
    """Returns the last change by a file tool that has not been undone."""
    undone: set[int] = set()
    for record in reversed(log.records.values()):
        if isinstance(entry := record.entry, FilesChanged) and record.id not in undone:
            if entry.by == "tool":
                return record
            undone.update(entry.reverses)
    return None


def last_checkpoint(log: SessionLog) -> Checkpoint:
    entries = (record.entry for record in reversed(list(log.records.values())))
    return next((entry for entry in entries if isinstance(entry, Checkpoint)), Checkpoint())


def written_paths(log: SessionLog) -> set[str]:
    """Returns the files that a file tool has written."""
    changes = changes_by_path(records_after(log, ROOT))
    return {path for path, each in changes.items() if any(change.by == "tool" for change in each)}


def changes_by_path(records: list[Record], *, with_others: bool = False) -> dict[str, list[LoggedChange]]:
    """Returns each file's changes, oldest first. The others are ignored files and git's own."""
    found: dict[str, list[LoggedChange]] = {}
    for entry in (record.entry for record in records):
        if isinstance(entry, FilesChanged) or (with_others and isinstance(entry, OtherFilesChanged)):
            git_folder = unescape_path(entry.git_folder) if isinstance(entry, OtherFilesChanged) else ""
            for change in entry.changes:
                logged = LoggedChange(entry.by, change.before, change.after, entry.reason, git_folder)
                found.setdefault(unescape_path(change.path), []).append(logged)
    return found


def read_versions(versions: Collection[str], copies: CheckpointStore) -> dict[str, FileContent]:
    """Leaves out the versions whose copy is missing or damaged."""
    blobs, found = copies.read_blobs(blob_ids(*versions)), {}
    for version in versions:
        mode = version.partition(" ")[0]
        if id_of(version) in blobs:
            found[version] = FileContent(mode, blobs[id_of(version)])
        elif is_whole(version) and (path := copies.find_whole(id_of(version))):
            with suppress(OSError):
                is_large = size_of(version) > MAX_FILE_BYTES
                found[version] = LargeContent.of(version) if is_large else FileContent(mode, path.read_bytes())
    return found


def changed_files(records: list[Record], copies: CheckpointStore) -> list[ChangedFile]:
    """Returns the files that now differ from their first logged version. It reads the disk."""
    first_versions = {path: changes[0].before for path, changes in changes_by_path(records).items()}
    contents, files = read_versions(set(first_versions.values()), copies), []
    for path, version in sorted(first_versions.items()):
        missing = FileContent(NOT_KEPT, b"") if version else None
        before, now = contents.get(version, missing), read_content(path)
        old, new = (each and (git_mode(each.mode), each.data) for each in (before, now))
        if old != new and not (now and version == now.version):
            modes = (_shown_mode(before), _shown_mode(now))
            files.append(ChangedFile(Path(path), before.data if before else None, now.data if now else None, modes))
    return files


def _shown_mode(content: FileContent | None) -> str:
    return NOT_KEPT if isinstance(content, LargeContent) else git_mode(content.mode) if content else ""
