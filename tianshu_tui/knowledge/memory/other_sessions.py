"""Finds the files that the project's other open sessions have changed. Each session publishes its list in a file."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.session.store import is_open

LISTED_FILES = 200


class _PublishedChanges(Value):
    sessions: str  # The folder of its log.
    files: list[str]
    version: Literal[1]


class OtherSessions:
    """Its methods raise `OSError`."""

    def __init__(self, paths: Paths, session_id: str) -> None:
        self._own_file = paths.published_changes(session_id)
        self._sessions = paths.sessions
        self._published: list[str] | None = None

    def publish(self, changed: Collection[str]) -> None:
        if (files := list(changed)[-LISTED_FILES:]) == self._published:
            return
        if files:
            write_private(self._own_file, dumps(_PublishedChanges(str(self._sessions), files, 1)), durably=False)
        else:
            self._own_file.unlink(missing_ok=True)
        self._published = files

    def changes_among(self, files: Collection[str]) -> dict[str, list[str]]:
        """Returns which of `files` each other session has changed. Deletes the lists of sessions that have ended."""
        found = {}
        for path in sorted(self._own_file.parent.glob("*.json")) if files else ():
            if path != self._own_file:
                with suppress(FileNotFoundError, ValueError):
                    other = msgspec.json.decode(path.read_bytes(), type=_PublishedChanges)
                    if not is_open(Path(other.sessions), path.stem):
                        path.unlink()
                    elif shared := sorted(file for file in other.files if file in files):
                        found[path.stem] = shared
        return found
