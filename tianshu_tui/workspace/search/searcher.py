"""The interface that ripgrep and the scanner both implement."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tianshu_tui.base.values import Value
from tianshu_tui.workspace.search.ignoring import SearchScope


class Match(Value):
    number: int
    line: bytes


class Searcher(Protocol):
    """Paths are relative to the scope's folder, with forward slashes. Links are never followed."""

    def files(self, scope: SearchScope, name_filter: str | None) -> list[str]: ...

    def count(self, scope: SearchScope, name_filter: str | None, pattern: str) -> dict[str, int]:
        """Returns the number of matching lines in each text file that has any."""

    def matches(self, folder: Path, paths: Sequence[str], pattern: str, limit: int) -> dict[str, list[Match]]:
        """Returns the first `limit` matching lines of each file."""
