"""`cache-log.jsonl`: a line for each request, with its usage, any cache miss, and the checksums of what it added."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder, private_opener
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Json

VERSION = 1


class CacheLog:
    """It serves only for diagnosis, so a line that cannot be written or read is skipped."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "cache-log.jsonl"

    def append(self, line: Json) -> None:
        with contextlib.suppress(OSError):
            make_private_folder(self.path.parent)
            with open(self.path, "ab", 0, opener=private_opener) as file:
                file.write(dumps({"version": VERSION, **line}) + b"\n")

    def lines(self) -> Iterator[Json]:
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            for text in file:
                with contextlib.suppress(ValueError):
                    if isinstance(line := json.loads(text), dict) and line.get("version") == VERSION:
                        yield line
