"""The sessions of one launch folder. A session is open in one process at a time."""

import contextlib
import os
import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import asdict

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Entry
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.sessions import SessionSummary
from tianshu_tui.session.log import SessionLog, Warn, tail_of
from tianshu_tui.session.tally import Meta, Tally

if TYPE_CHECKING:
    from filelock import BaseFileLock

META_VERSION = 1
_INHERITED = "forked-from"
_LOG_NAME = re.compile(r"([\w-]+)\.jsonl")


class SessionBusy(TianshuError):
    pass


class StoredSession:
    def __init__(self, folder: Path, session_id: str, warn: Warn) -> None:
        self.id = session_id
        self.artifacts = artifacts_of(folder, session_id)
        self.extras = folder / session_id
        self._meta = folder / f"{session_id}.meta.json"
        self._lock = _lock_of(folder, session_id)
        try:
            make_private_folder(folder)
            self._lock.acquire()
            self.log = SessionLog(folder / f"{session_id}.jsonl", warn)
        except TimeoutError:
            raise SessionBusy(
                f"Session {session_id} is open in another Tianshu. Close it there, or start with --new."
            ) from None
        except OSError as error:
            raise TianshuError(
                f"Cannot keep sessions in {folder}: {error.strerror}. Mend that, or set TIANSHU_SESSION_DIR."
            ) from None

    @property
    def readable_artifacts(self) -> list[Path]:
        return [self.artifacts.with_name(owner) for owner in _owners(self.extras)]

    def inherit_artifacts(self, original: "StoredSession") -> None:
        """They stay where they are: the conversation holds their paths, and is never rewritten."""
        write_private(self.extras / _INHERITED, "\n".join(_owners(original.extras)).encode())

    def save_meta(self, meta: Meta) -> None:
        # The log has already said so if the disk is full.
        with contextlib.suppress(OSError):
            write_private(self._meta, dumps({"version": META_VERSION, "id": self.id, **asdict(meta)}), durably=False)

    def close(self) -> None:
        self.log.sync()
        self._lock.release()
        if not self.log.records:
            Path(self._lock.lock_file).unlink(missing_ok=True)


class SessionStore:
    def __init__(self, folder: Path, warn: Warn) -> None:
        self.folder = folder
        self._warn = warn

    def create(self) -> StoredSession:
        return StoredSession(self.folder, os.urandom(4).hex(), self._warn)

    def open(self, session_id: str) -> StoredSession:
        return StoredSession(self.folder, self.find(session_id), self._warn)

    def ids(self) -> list[str]:
        """The most recently used first."""
        return list(self._last_uses())

    def find(self, start_of_id: str) -> str:
        found = [session_id for session_id in self.ids() if start_of_id and session_id.startswith(start_of_id)]
        if len(found) == 1:
            return found[0]
        if found:
            raise TianshuError(f"More than one session starts with {start_of_id}: {', '.join(found[:5])}.")
        for elsewhere in self.folder.parent.glob(f"*/{start_of_id}*.meta.json") if start_of_id.isalnum() else ():
            if meta := _read_meta(elsewhere):
                raise TianshuError(f"Session {start_of_id} belongs to {meta.folder}. Go there first, or give -C.")
        raise TianshuError(f"This folder has no session {start_of_id}. `tianshu sessions` lists those that it has.")

    def summaries(self) -> list[SessionSummary]:
        """The most recently used first. No log is read unless its summary is lost."""
        return [self._summary(session_id, used_at) for session_id, used_at in self._last_uses().items()]

    def summary(self, session_id: str) -> SessionSummary:
        return self._summary(session_id, (self.folder / f"{session_id}.jsonl").stat().st_mtime)

    def history(self, session_id: str) -> list[Entry]:
        """Takes no lock: a log that is open elsewhere only ever grows."""
        path = self.folder / f"{session_id}.jsonl"
        try:
            return [record.entry for record in SessionLog(path, self._warn).branch()]
        except OSError as error:
            raise TianshuError(f"Cannot read {path}: {error.strerror}.") from None

    def tail(self, session_id: str) -> list[Entry]:
        return tail_of(self.folder / f"{session_id}.jsonl")

    def delete(self, session_id: str) -> None:
        """The log goes last, so that a deletion that was cut short can be repeated."""
        try:
            with _lock_of(self.folder, session_id) as lock:
                in_use = {
                    owner for other in self.ids() if other != session_id for owner in _owners(self.folder / other)
                }
                unused = set(_owners(self.folder / session_id)) - in_use
                for folder in (*(artifacts_of(self.folder, owner) for owner in unused), self.folder / session_id):
                    if folder.exists():
                        shutil.rmtree(folder)
                for suffix in (".meta.json", ".jsonl"):
                    (self.folder / f"{session_id}{suffix}").unlink(missing_ok=True)
            Path(lock.lock_file).unlink(missing_ok=True)
        except TimeoutError:
            raise SessionBusy(f"Session {session_id} is open, so it was not deleted. Leave it first.") from None
        except OSError as error:
            raise TianshuError(f"Cannot delete {error.filename}: {error.strerror}. Mend that, and try again.") from None

    def _last_uses(self) -> dict[str, float]:
        uses = []
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.folder) as entries:
            for entry in entries:
                if named := _LOG_NAME.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        uses.append((entry.stat().st_mtime_ns, named[1]))
        return {session_id: at / 1e9 for at, session_id in sorted(uses, reverse=True)}

    def _summary(self, session_id: str, used_at: float) -> SessionSummary:
        meta = _read_meta(f"{self.folder}/{session_id}.meta.json") or self._meta_from_log(session_id)
        return SessionSummary(session_id, used_at, meta.title, meta.model, meta.turns, meta.prompts, meta.answer)

    def _meta_from_log(self, session_id: str) -> Meta:
        tally = Tally()
        try:
            for entry in self.history(session_id):
                tally.apply(entry)
        except TianshuError as error:
            return Meta(title=str(error))
        return tally.meta("")


def _owners(extras: Path) -> list[str]:
    """The sessions whose artifacts this one may refer to: itself, and those that it was forked from."""
    try:
        return [extras.name, *filter(str.isalnum, (extras / _INHERITED).read_text(errors="replace").split())]
    except OSError:
        return [extras.name]


def artifacts_of(folder: Path, session_id: str) -> Path:
    return folder / "artifacts" / session_id


def is_open(folder: Path, session_id: str) -> bool:
    """Where it can, it asks as the library does, so that a session's tail need not wait for that to load."""
    if sys.platform != "win32":
        import fcntl

        try:
            with open(folder / f"{session_id}.lock", "rb", 0) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return False
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False
        except OSError:
            pass  # Such as a file system without flock, on which the library locks in another way.
    lock = _lock_of(folder, session_id)
    try:
        with lock if os.path.exists(lock.lock_file) else contextlib.nullcontext():
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _lock_of(folder: Path, session_id: str) -> "BaseFileLock":
    """Its `Timeout` is a `TimeoutError`. The tail of a log is drawn before the library loads."""
    from filelock import FileLock

    return FileLock(folder / f"{session_id}.lock", timeout=0, mode=PRIVATE_FILE, thread_local=False)


def _read_meta(path: Path | str) -> Meta | None:
    try:
        with open(path, "rb", 0) as file:
            data = file.read()
        return msgspec.json.decode(data, type=Meta)
    except (OSError, ValueError):
        return None
