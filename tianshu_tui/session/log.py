"""One session on disk: a header line, then one line for each entry, with its id and its parent's."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tianshu_tui.base.atomic_write import private_opener
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Entry, Rewound
from tianshu_tui.protocol.errors import TianshuError

FORMAT = "tianshu-session"
VERSION = 1
ROOT = 0
TAIL_BYTES = 256 << 10
TAIL_ENTRIES = 200  # Enough to fill a window.

Warn = Callable[[str], None]


class Record(Value):
    id: int
    parent: int
    at: float
    entry: Entry


class _LogHeader(Value):
    format: str
    version: int


_RECORD_DECODER = msgspec.json.Decoder(Record)


def read_tail(path: Path) -> list[Entry]:
    """Returns the part of the current branch that is in a long log's last lines. Empty for a short log."""
    entries: list[Entry] = []
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(-TAIL_BYTES, os.SEEK_END)
        parent = None
        for line in reversed(file.read().split(b"\n")[1:][-TAIL_ENTRIES:]):
            with contextlib.suppress(ValueError, RecursionError):
                record = _RECORD_DECODER.decode(line)
                if parent in (None, record.id):
                    entries.append(record.entry)
                    parent = record.parent
    return entries[::-1]


class SessionLog:
    """The caller holds the session's lock. The file appears with the first entry."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = path
        self.records: dict[int, Record] = {}
        self.head = ROOT
        self.damaged = 0  # Records that could not be read.
        self._warn = warn
        self._last_id = ROOT
        self._unsaved = bytearray()
        self._failing = False
        # The next write begins with this: a new file's header, or the line break that a crash left out.
        self._pending_prefix = dumps({"format": FORMAT, "version": VERSION, "id": self.id}) + b"\n"
        if path.exists():
            self._load()

    @property
    def id(self) -> str:
        return self.path.stem

    def branch(self, tip: int | None = None, *, since: int = ROOT) -> list[Record]:
        """Returns the records after `since` up to `tip`, oldest first. By default, that is the whole current branch."""
        records, at = [], self.head if tip is None else tip
        while at != since and (record := self.records.get(at)):
            records.append(record)
            at = record.parent
        return records[::-1]

    def append(self, *entries: Entry) -> list[Record]:
        """Never raises. If the disk is full, the entries stay in memory and are saved with a later one."""
        first, now = self._last_id + 1, round(time.time(), 3)
        parents = [self.head, *range(first, first + len(entries))]
        records = [Record(first + at, parents[at], now, entry) for at, entry in enumerate(entries)]
        self.adopt(records)
        return records

    def move_head(self, target: int, *entries: Entry) -> None:
        """Starts a new branch at `target`, and removes nothing. Callers rebuild any state derived from the old one."""
        self.head = target
        self.append(Rewound(), *entries)
        self.sync()

    def adopt(self, records: Iterable[Record]) -> None:
        """Appends records with the ids that they have, such as another log's branch."""
        self._unsaved += self._pending_prefix
        self._pending_prefix = b""
        for record in records:
            self._add(record)
            self._unsaved += dumps(record) + b"\n"
        self._save()

    def sync(self) -> None:
        """Each append survives the death of the process; this makes them survive the machine's too."""
        if self.records:
            self._save()
            self._flush_to_disk()

    def sync_in_background(self) -> asyncio.Future[None]:
        """Like `sync`, but in a thread, so that a slow disk does not block the event loop."""
        return asyncio.get_running_loop().run_in_executor(None, self._flush_to_disk)

    def _flush_to_disk(self) -> None:
        with contextlib.suppress(OSError), open(self.path, "r+b", 0) as file:
            os.fsync(file.fileno())

    def _add(self, record: Record) -> None:
        self.records[record.id] = record
        self.head = self._last_id = record.id

    def _save(self) -> None:
        try:
            with open(self.path, "ab", 0, opener=private_opener) as file:
                while self._unsaved:
                    del self._unsaved[: file.write(self._unsaved)]
        except OSError as error:
            if not self._failing:
                self._warn(
                    f"Cannot save the session to {self.path}: {error.strerror}. "
                    "It is kept in memory, and saving resumes as soon as it can."
                )
            self._failing = True
        else:
            if self._failing:
                self._warn("The session is being saved again, and nothing was lost.")
            self._failing = False

    def _load(self) -> None:
        has_gap = False
        with open(self.path, "rb", 1 << 20) as file:
            for line in file:
                # A crash can leave a run of NULs where a write never reached the disk, with a good record right behind.
                parts = line.split(b"\0") if b"\0" in line else [line]
                has_gap = has_gap or len(parts) > 1
                self.damaged += sum(not self._load_line(part) for part in parts if part and not part.isspace())
                self._pending_prefix = b"" if line.endswith(b"\n") else b"\n"
        if has_gap:
            self.damaged = max(self.damaged, 1)

    def _load_line(self, line: bytes) -> bool:
        try:
            record = _RECORD_DECODER.decode(line)
        except (ValueError, RecursionError):
            return self._is_header(line)
        if not self._last_id < record.id > record.parent:
            return False
        # A record whose parent was lost is attached to the record before it.
        is_orphan = record.parent != ROOT and record.parent not in self.records
        self._add(replace(record, parent=self.head) if is_orphan else record)
        return True

    def _is_header(self, line: bytes) -> bool:
        try:
            version = msgspec.json.decode(line, type=_LogHeader).version
        except (ValueError, RecursionError):
            return False
        if version > VERSION:
            raise TianshuError(
                f"{self.path} was written by a newer Tianshu (format {version}). Upgrade, or start with --new."
            )
        return True
