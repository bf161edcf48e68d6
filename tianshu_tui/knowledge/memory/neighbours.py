"""Which files the project's other open sessions have changed. Each keeps a list where the others can see it."""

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


class _Presence(Value):
    sessions: str  # The folder of its log.
    files: list[str]
    version: Literal[1]


class Neighbours:
    """Its methods raise `OSError`."""

    def __init__(self, paths: Paths, session_id: str) -> None:
        self._own = paths.project_state.with_suffix(".live") / f"{session_id}.json"
        self._sessions = paths.sessions
        self._published: list[str] | None = None

    def publish(self, changed: Collection[str]) -> None:
        if (files := list(changed)[-LISTED_FILES:]) == self._published:
            return
        if files:
            write_private(self._own, dumps(_Presence(str(self._sessions), files, 1)), durably=False)
        else:
            self._own.unlink(missing_ok=True)
        self._published = files

    def changing(self, files: Collection[str]) -> dict[str, list[str]]:
        """By session. The lists of those that have closed or crashed are cleared away."""
        found = {}
        for path in sorted(self._own.parent.glob("*.json")) if files else ():
            if path != self._own:
                with suppress(FileNotFoundError, ValueError):
                    other = msgspec.json.decode(path.read_bytes(), type=_Presence)
                    if not is_open(Path(other.sessions), path.stem):
                        path.unlink()
                    elif shared := sorted(file for file in other.files if file in files):
                        found[path.stem] = shared
        return found
