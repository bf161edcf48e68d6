"""Converts LSP positions. The protocol names files by URI, and counts lines from 0 and columns in UTF-16 units."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tianshu_tui.protocol.entries import Json
from tianshu_tui.workspace.files.text import read_text

MAX_FILE_BYTES = 2 * 2**20


def uri_to_path(uri: str) -> Path:
    return Path(os.path.realpath(url2pathname(urlsplit(uri).path)))


def read_source(path: Path) -> str | None:
    """Returns None for a file that is gone or huge."""
    try:
        return read_text(path, MAX_FILE_BYTES + 1) if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES else None
    except OSError:
        return None


class LineIndex:
    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *(match.end() for match in re.finditer("[\r\n]", text))]

    def __getitem__(self, number: int) -> str:
        if number >= len(self._starts):
            return ""
        end = self._starts[number + 1] - 1 if number + 1 < len(self._starts) else None
        return self.text[self._starts[number] : end]

    def offset(self, position: Json) -> int:
        if (number := position["line"]) >= len(self._starts):
            return len(self.text)
        before = _utf16(self[number])[: 2 * position["character"]]
        return self._starts[int(number)] + len(before.decode("utf-16-le", "surrogatepass"))

    def occurrences(self, name: str) -> list[Json]:
        """Returns the positions where `name` occurs as a whole word."""
        word = re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])")
        return [
            {"line": number, "character": len(_utf16(self[number][: match.start()])) // 2}
            for number in range(len(self._starts))
            for match in word.finditer(self[number])
        ]


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")
