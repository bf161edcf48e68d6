"""Follows a call's arguments while they stream, to tell which file it writes and how far it has come."""

import re
from collections.abc import Sequence

from tianshu_tui.protocol.events import FileStreamed

STEP_CHARACTERS = 400  # A shorter call has arrived before anyone could read about it.
_OVERLAP = 300  # A path may straddle two steps.
_PATH = re.compile(r'(?<!\\)"(?:file_?)?path"\s*:\s*"([^"]+)"|\*\*\* (?:Add|Update) File: *([^\\"]+)\\n', re.IGNORECASE)
_ESCAPE = re.compile(r"\\.")


class FileProgress:
    def __init__(self) -> None:
        self._pieces_read = self._lines = 0
        self._path = self._unread = self._recent = ""

    def advance(self, arguments: Sequence[str]) -> FileStreamed | None:
        """Takes all pieces of the arguments so far, and reads only the new ones."""
        self._unread += "".join(arguments[self._pieces_read :])
        self._pieces_read = len(arguments)
        if len(self._unread) < STEP_CHARACTERS or self._unread.endswith("\\"):
            return None
        self._lines += _ESCAPE.findall(self._unread).count("\\n")
        for found in _PATH.finditer(text := self._recent + self._unread):
            self._path = found[1] or found[2]
        self._recent, self._unread = text[-_OVERLAP:], ""
        return FileStreamed(self._path, self._lines) if self._path and self._lines else None
