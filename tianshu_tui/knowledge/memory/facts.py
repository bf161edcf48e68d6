"""Stores facts about a project, each with the versions of the files that it depends on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.workspace.files.known_files import digest_of

MAX_FACTS = 500
MAX_CHARACTERS = 500
MAX_FILES = 8
_MAX_HASHED_BYTES = 1 << 20
_LOCK_SECONDS = 2


class Fact(Value):
    id: str
    text: str
    files: dict[str, str]  # Maps an absolute path to the file's version.
    source: Literal["remember", "summary", "user"]
    version: Literal[1]

    def changed_files(self) -> list[str]:
        return [path for path, version in self.files.items() if version_of(path) != version]


def version_of(path: str) -> str:
    """Returns a fingerprint of the file, or "" if there is no such file."""
    try:
        if (status := os.stat(path)).st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size}@{status.st_mtime_ns}"
        return digest_of(Path(path).read_bytes()) if os.path.isfile(path) else ""
    except OSError:
        return ""


class FactStore:
    """Shared by the sessions of a folder. Its methods raise `OSError`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def all(self) -> list[Fact]:
        """Returns the facts, oldest first."""
        return self._read()[0]

    @contextmanager
    def editing(self) -> Iterator[list[Fact]]:
        """Lines that we cannot read, such as a later version's, are kept as they are."""
        make_private_folder(self.path.parent)
        with FileLock(self.path.with_suffix(".lock"), timeout=_LOCK_SECONDS, mode=PRIVATE_FILE):
            facts, unparsed = self._read()
            yield facts
            while len(facts) > MAX_FACTS:
                facts.remove(next((fact for fact in facts if fact.source == "summary"), facts[0]))
            write_private(self.path, b"".join(line + b"\n" for line in (*unparsed, *map(dumps, facts))))

    def _read(self) -> tuple[list[Fact], list[bytes]]:
        facts, unparsed = [], []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            try:
                facts.append(msgspec.json.decode(line.decode("utf-8-sig"), type=Fact))
            except ValueError:
                unparsed.append(line)
        return facts, unparsed
