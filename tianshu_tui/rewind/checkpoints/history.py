"""What a log says about the disk. There is only one disk, so its history runs through every branch, in order."""

from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Checkpoint, FileChange, FilesChanged, Irreversible, TurnEnded, UserMessage
from tianshu_tui.rewind.checkpoints.repository import Repository
from tianshu_tui.rewind.checkpoints.versions import NOT_KEPT, blobs_of, content_of, from_log
from tianshu_tui.session.log import ROOT, Record, SessionLog


class ChangedFile(Value):
    path: Path
    before: bytes | None  # None where there is no file.
    now: bytes | None
    modes: tuple[str, str]  # Before and now. Where one is `NOT_KEPT`, the bytes mean nothing.


def records_after(log: SessionLog, point: int) -> list[Record]:
    """Those that bear on the disk."""
    later = (record for record in list(log.records.values()) if record.id > point)
    return [record for record in later if isinstance(record.entry, FilesChanged | Irreversible)]


def last_turn(log: SessionLog) -> int | None:
    """The point just before the last turn of this branch."""
    point, in_turn = None, False
    for record in log.branch():
        if isinstance(record.entry, UserMessage) and not in_turn:
            point, in_turn = record.parent, True
        elif isinstance(record.entry, TurnEnded):
            in_turn = False
    return point


def last_edit(log: SessionLog) -> Record | None:
    """The last call of a file tool that has not been taken back."""
    taken_back: set[int] = set()
    for record in reversed(log.records.values()):
        if isinstance(entry := record.entry, FilesChanged) and record.id not in taken_back:
            if entry.by == "tool":
                return record
            taken_back.update(entry.reverses)
    return None


def last_checkpoint(log: SessionLog) -> Checkpoint:
    entries = (record.entry for record in reversed(list(log.records.values())))
    return next((entry for entry in entries if isinstance(entry, Checkpoint)), Checkpoint())


def written_versions(log: SessionLog) -> dict[str, str]:
    """The last logged version of each file that a file tool has written."""
    changes = changes_by_path(records_after(log, ROOT))
    return {path: each[-1][1].after for path, each in changes.items() if any(by == "tool" for by, _ in each)}


def changes_by_path(records: list[Record]) -> dict[str, list[tuple[str, FileChange]]]:
    """Oldest first, each with who made it."""
    found: dict[str, list[tuple[str, FileChange]]] = {}
    for record in records:
        if isinstance(record.entry, FilesChanged):
            for change in record.entry.changes:
                found.setdefault(from_log(change.path), []).append((record.entry.by, change))
    return found


def changed_files(records: list[Record], copies: Repository) -> list[ChangedFile]:
    """Leaves out those that are as they were. Reads the disk."""
    firsts = {path: changes[0][1].before for path, changes in changes_by_path(records).items()}
    blobs = copies.read(blobs_of(*firsts.values()))
    files = []
    for path, version in sorted(firsts.items()):
        before, now = blobs.get(version.partition(" ")[2]), content_of(path)
        modes = (NOT_KEPT if version and before is None else version.partition(" ")[0], now.mode if now else "")
        if version != (now.version if now else ""):
            files.append(ChangedFile(Path(path), before, now.data if now else None, modes))
    return files
