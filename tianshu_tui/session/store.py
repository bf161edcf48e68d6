"""Creates, finds, locks and deletes the sessions of one launch folder. Only one process can have a session open."""

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import asdict

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Entry
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.sessions import SessionSummary
from tianshu_tui.session.log import SessionLog, Warn, read_tail
from tianshu_tui.session.metadata import MetadataBuilder, SessionMetadata

if TYPE_CHECKING:
    from filelock import BaseFileLock

META_VERSION = 1
_FORKED_FROM_FILE = "forked-from"
_TITLE_FILE = "title"
_LOG_NAME = re.compile(r"([\w-]+)\.jsonl")


class SessionBusy(TianshuError):
    pass


class StoredSession:
    def __init__(self, folder: Path, session_id: str, warn: Warn) -> None:
        self.id = session_id
        self.artifacts = artifacts_folder(folder, session_id)
        self.extras = folder / session_id
        self._meta = folder / f"{session_id}.meta.json"
        self._lock = _session_lock(folder, session_id)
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
        return [self.artifacts.with_name(owner) for owner in _artifact_owners(self.extras)]

    def inherit_artifacts(self, original: "StoredSession") -> None:
        """Lets a fork read the original's artifacts. They are not moved, because the log holds their paths."""
        write_private(self.extras / _FORKED_FROM_FILE, "\n".join(_artifact_owners(original.extras)).encode())

    def rename(self, title: str) -> None:
        """The title is kept beside the log, so that going back does not undo it."""
        try:
            write_private(self.extras / _TITLE_FILE, title.encode(errors="replace"))
        except OSError as error:
            raise TianshuError(f"Cannot save the title in {self.extras}: {error.strerror}.") from None

    def save_meta(self, meta: SessionMetadata) -> None:
        # If the disk is full, the log has already warned the user.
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
        return list(self._modified_times())

    def find(self, id_prefix: str) -> str:
        found = [session_id for session_id in self.ids() if id_prefix and session_id.startswith(id_prefix)]
        if len(found) == 1:
            return found[0]
        if found:
            raise TianshuError(f"More than one session starts with {id_prefix}: {', '.join(found[:5])}.")
        for elsewhere in self.folder.parent.glob(f"*/{id_prefix}*.meta.json") if id_prefix.isalnum() else ():
            if meta := _read_meta(elsewhere):
                advice = "Go there first" if os.path.isdir(meta.folder) else "That has moved, so go to where it is now"
                raise TianshuError(f"Session {id_prefix} belongs to {meta.folder}. {advice}, or give -C.")
        raise TianshuError(f"This folder has no session {id_prefix}. `tianshu sessions` lists those that it has.")

    def summaries(self) -> list[SessionSummary]:
        """The most recently used first. No log is read unless its summary is lost."""
        return [self._summary(session_id, used_at) for session_id, used_at in self._modified_times().items()]

    def summary(self, session_id: str) -> SessionSummary:
        return self._summary(session_id, (self.folder / f"{session_id}.jsonl").stat().st_mtime)

    def launch_folder(self) -> Path | None:
        """The folder in which these sessions were last run."""
        metas = (_read_meta(self.folder / f"{session_id}.meta.json") for session_id in self.ids())
        return next((Path(meta.folder) for meta in metas if meta and meta.folder), None)

    def history(self, session_id: str) -> list[Entry]:
        """Takes no lock: a log that is open elsewhere only ever grows."""
        path = self.folder / f"{session_id}.jsonl"
        try:
            return [record.entry for record in SessionLog(path, self._warn).branch()]
        except OSError as error:
            raise TianshuError(f"Cannot read {path}: {error.strerror}.") from None

    def tail(self, session_id: str) -> list[Entry]:
        return read_tail(self.folder / f"{session_id}.jsonl")

    def delete(self, session_id: str) -> None:
        """The log goes last, so that a deletion that was cut short can be repeated."""
        try:
            with _session_lock(self.folder, session_id) as lock:
                others = (other for other in self.ids() if other != session_id)
                in_use = {owner for other in others for owner in _artifact_owners(self.folder / other)}
                unused = set(_artifact_owners(self.folder / session_id)) - in_use
                for folder in (*(artifacts_folder(self.folder, owner) for owner in unused), self.folder / session_id):
                    if folder.exists():
                        shutil.rmtree(folder)
                for suffix in (".meta.json", ".jsonl"):
                    (self.folder / f"{session_id}{suffix}").unlink(missing_ok=True)
            Path(lock.lock_file).unlink(missing_ok=True)
        except TimeoutError:
            raise SessionBusy(f"Session {session_id} is open, so it was not deleted. Leave it first.") from None
        except OSError as error:
            raise TianshuError(f"Cannot delete {error.filename}: {error.strerror}. Mend that, and try again.") from None

    def _modified_times(self) -> dict[str, float]:
        uses = []
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.folder) as entries:
            for entry in entries:
                if match := _LOG_NAME.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        uses.append((entry.stat().st_mtime_ns, match[1]))
        return {session_id: at / 1e9 for at, session_id in sorted(uses, reverse=True)}

    def _summary(self, session_id: str, used_at: float) -> SessionSummary:
        meta = _read_meta(self.folder / f"{session_id}.meta.json") or self._meta_from_log(session_id)
        return SessionSummary(session_id, used_at, meta.title, meta.model, meta.turns, meta.prompts, meta.answer)

    def _meta_from_log(self, session_id: str) -> SessionMetadata:
        builder = MetadataBuilder(given_title(self.folder / session_id))
        try:
            for entry in self.history(session_id):
                builder.apply(entry)
        except TianshuError as error:
            return SessionMetadata(title=str(error))
        return builder.meta("")


def given_title(extras: Path) -> str:
    try:
        return (extras / _TITLE_FILE).read_text("utf-8", errors="replace")
    except OSError:
        return ""


def _artifact_owners(extras: Path) -> list[str]:
    """The sessions whose artifacts this one may refer to: itself, and those that it was forked from."""
    try:
        return [extras.name, *filter(str.isalnum, (extras / _FORKED_FROM_FILE).read_text(errors="replace").split())]
    except OSError:
        return [extras.name]


def artifacts_folder(folder: Path, session_id: str) -> Path:
    return folder / "artifacts" / session_id


def is_open(folder: Path, session_id: str) -> bool:
    lock = _session_lock(folder, session_id)
    try:
        with lock if os.path.exists(lock.lock_file) else contextlib.nullcontext():
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


def _session_lock(folder: Path, session_id: str) -> "BaseFileLock":
    """Acquiring a held lock raises `TimeoutError`. filelock is slow to import, so it is imported late."""
    from filelock import FileLock

    return FileLock(folder / f"{session_id}.lock", timeout=0, mode=PRIVATE_FILE, thread_local=False)


def _read_meta(path: Path) -> SessionMetadata | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=SessionMetadata)
    except (OSError, ValueError):
        return None
