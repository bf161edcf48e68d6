"""The sessions of one launch folder. A session is open in one process at a time."""

import contextlib
import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from filelock import FileLock, Timeout

from tianshu_tui.config.atomic import PRIVATE_FILE, make_private_folder, write_private
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.wire import dumps
from tianshu_tui.session.log import SessionLog, Warn

META_VERSION = 1


class SessionBusy(TianshuError):
    pass


@dataclass(frozen=True, slots=True)
class Meta:
    """A summary for lists. It can always be made again from the log."""

    title: str = ""
    model: str = ""
    turns: int = 0
    ended: str = ""  # The last turn's outcome, or "running".
    folder: str = ""


class StoredSession:
    def __init__(self, folder: Path, session_id: str, warn: Warn) -> None:
        self.id = session_id
        self.artifacts = folder / "artifacts" / session_id
        self.extras = folder / session_id
        self._meta = folder / f"{session_id}.meta.json"
        self._lock = FileLock(folder / f"{session_id}.lock", timeout=0, mode=PRIVATE_FILE, thread_local=False)
        try:
            make_private_folder(folder)
            self._lock.acquire()
            self.log = SessionLog(folder / f"{session_id}.jsonl", warn)
        except Timeout:
            raise SessionBusy(
                f"Session {session_id} is open in another Tianshu. Close it there, or start with --new."
            ) from None
        except OSError as error:
            raise TianshuError(
                f"Cannot keep sessions in {folder}: {error.strerror}. Mend that, or set TIANSHU_SESSION_DIR."
            ) from None

    def save_meta(self, meta: Meta) -> None:
        # The log has already said so if the disk is full.
        with contextlib.suppress(OSError):
            write_private(self._meta, dumps({"version": META_VERSION, "id": self.id, **asdict(meta)}))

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
        logs = sorted(self.folder.glob("*.jsonl"), key=lambda log: log.stat().st_mtime_ns, reverse=True)
        return [log.stem for log in logs]

    def find(self, start_of_id: str) -> str:
        found = [session_id for session_id in self.ids() if start_of_id and session_id.startswith(start_of_id)]
        if len(found) == 1:
            return found[0]
        if found:
            raise TianshuError(f"More than one session starts with {start_of_id}: {', '.join(found[:5])}.")
        if start_of_id.isalnum() and (elsewhere := next(self.folder.parent.glob(f"*/{start_of_id}*.meta.json"), None)):
            raise TianshuError(f"Session {start_of_id} belongs to {_read_meta(elsewhere).folder}. Resume it there.")
        raise TianshuError(f"This folder has no session {start_of_id}. Use --continue for its latest one.")


def _read_meta(path: Path) -> Meta:
    try:
        data = json.loads(path.read_bytes())
        return Meta(**{field.name: data[field.name] for field in fields(Meta)})
    except (OSError, ValueError, KeyError, TypeError):
        return Meta()
