"""Reads file changes from a session's log. There is only one disk, so they are read across all branches, in order."""

from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Checkpoint, FileChange, FilesChanged, Irreversible, TurnEnded, UserMessage
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import NOT_KEPT, blob_ids, read_content, unescape_path
from tianshu_tui.session.log import ROOT, Record, SessionLog


class ChangedFile(Value):
    path: Path
    before: bytes | None  # None where there is no file.
    now: bytes | None
    modes: tuple[str, str]  # The modes before and now. Ignore the bytes of a side that is `NOT_KEPT`.


def records_after(log: SessionLog, point: int) -> list[Record]:
    """Returns the later records that are about files."""
    later = (record for record in list(log.records.values()) if record.id > point)
    return [record for record in later if isinstance(record.entry, FilesChanged | Irreversible)]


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


def written_versions(log: SessionLog) -> dict[str, str]:
    """Returns the last logged version of each file that a file tool has written."""
    changes = changes_by_path(records_after(log, ROOT))
    return {path: each[-1][1].after for path, each in changes.items() if any(by == "tool" for by, _ in each)}


def changes_by_path(records: list[Record]) -> dict[str, list[tuple[str, FileChange]]]:
    """Returns each file's changes, oldest first, with who made them."""
    found: dict[str, list[tuple[str, FileChange]]] = {}
    for record in records:
        if isinstance(record.entry, FilesChanged):
            for change in record.entry.changes:
                found.setdefault(unescape_path(change.path), []).append((record.entry.by, change))
    return found


def changed_files(records: list[Record], copies: CheckpointStore) -> list[ChangedFile]:
    """Returns the files that now differ from their first logged version. It reads the disk."""
    first_versions = {path: changes[0][1].before for path, changes in changes_by_path(records).items()}
    blobs = copies.read_blobs(blob_ids(*first_versions.values()))
    files = []
    for path, version in sorted(first_versions.items()):
        before, now = blobs.get(version.partition(" ")[2]), read_content(path)
        modes = (NOT_KEPT if version and before is None else version.partition(" ")[0], now.mode if now else "")
        if version != (now.version if now else ""):
            files.append(ChangedFile(Path(path), before, now.data if now else None, modes))
    return files
