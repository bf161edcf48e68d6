"""The searcher in Python, for when ripgrep is missing or lacks a pattern's syntax, such as look-ahead."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from io import TextIOWrapper
from itertools import islice
from pathlib import Path

import regex

from tianshu_tui.base.threads import StopCheck
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.text import BOM, encoding_from_bom, with_lf
from tianshu_tui.workspace.search.globs import Glob
from tianshu_tui.workspace.search.ignoring import IgnoreRules, SearchScope, ignore_lines
from tianshu_tui.workspace.search.searcher import Match

PATTERN_TIMEOUT_SECONDS = 2.0
_BLOCK = 2**18
_MAX_LINE_CHARACTERS = 2**24
# These mean something else, or take much longer, in a block of lines than in one line.
_NEEDS_SINGLE_LINES = re.compile(r"\\[AZzDW]|\[\^|\(\?[^:iP]|[*+?}]\+")

# The innermost folder's rules come first, each with its prefix length.
RuleLayers = tuple[tuple[int, IgnoreRules], ...]


class _BinaryFile(Exception):
    pass


class Scanner:
    def __init__(self, check: StopCheck) -> None:
        self._check = check

    def files(self, scope: SearchScope, name_filter: str | None) -> list[str]:
        found = []
        pending: list[tuple[str, RuleLayers]] = [(scope.prefix, ((0, IgnoreRules(scope.inherited)),))]
        while pending:
            self._check()
            prefix, layers = pending.pop()
            with suppress(OSError), os.scandir(scope.top / prefix) as listing:
                entries = list(listing)
                if any(entry.name == ".gitignore" for entry in entries):
                    layers = ((len(prefix), IgnoreRules(ignore_lines(scope.top / prefix / ".gitignore"))), *layers)
                for entry in entries:
                    path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
                    if entry.name == ".git" or _is_ignored(path, is_folder, layers):
                        continue
                    if is_folder:
                        pending.append((f"{path}/", layers))
                    elif entry.is_file(follow_symlinks=False):
                        found.append(path[len(scope.prefix) :])
        return Glob(name_filter).select(found) if name_filter else found

    def count(self, scope: SearchScope, name_filter: str | None, pattern: str) -> dict[str, int]:
        _compile(pattern)
        counts = {}
        folder = os.path.join(scope.top, scope.prefix)
        for path in self.files(scope, name_filter):
            with suppress(OSError, _BinaryFile):
                if count := sum(1 for _ in self._scan(folder + path, pattern, text_only=True)):
                    counts[path] = count
        return counts

    def matches(self, folder: Path, paths: Sequence[str], pattern: str, limit: int) -> dict[str, list[Match]]:
        found = {}
        for path in paths:
            with suppress(OSError):
                lines = islice(self._scan(str(folder / path), pattern, text_only=False), limit)
                found[path] = [Match(number, line.encode(errors="surrogateescape")) for number, line in lines]
        return found

    def _scan(self, path: str, pattern: str, *, text_only: bool) -> Iterator[tuple[int, str]]:
        lines_before = 0
        for block in _blocks(path):
            self._check()
            if text_only and "\0" in block:
                raise _BinaryFile
            counted_to = 0
            for start, end in self._matching_lines(block, pattern):
                lines_before += block.count("\n", counted_to, start)
                counted_to = start
                yield lines_before + 1, block[start:end]
            lines_before += block.count("\n", counted_to)

    def _matching_lines(self, block: str, pattern: str) -> Iterator[tuple[int, int]]:
        """Searches the whole block where the pattern allows, which is many times faster than trying each line."""
        search = partial(_compile(pattern).search, concurrent=True, timeout=PATTERN_TIMEOUT_SECONDS)
        search_block = not _NEEDS_SINGLE_LINES.search(pattern)
        block, start = block.removesuffix("\n"), 0
        try:
            while start <= len(block):
                self._check()
                if search_block:
                    if not (match := search(block, start)):
                        return
                    start = block.rfind("\n", 0, match.start()) + 1
                end = found if (found := block.find("\n", start)) >= 0 else len(block)
                if search(block[start:end]):
                    yield start, end
                start = end + 1
        except TimeoutError:
            raise ToolError("The pattern takes too long to match. Simplify it: avoid nested repetition.") from None


def match_start(pattern: str, line: str) -> int:
    """Returns the offset of the match in a line that is known to match, or 0 if it cannot be found quickly."""
    with suppress(ToolError, TimeoutError):
        if match := _compile(pattern).search(line, concurrent=True, timeout=PATTERN_TIMEOUT_SECONDS / 100):
            return match.start()
    return 0


def _is_ignored(path: str, is_folder: bool, layers: RuleLayers) -> bool:
    for skipped, rules in layers:
        if (verdict := rules.is_ignored(path[skipped:], is_folder)) is not None:
            return verdict
    return False


def _blocks(path: str) -> Iterator[str]:
    """Yields blocks of whole lines. Like ripgrep, it takes the encoding from the BOM, and otherwise assumes UTF-8."""
    with open(path, "rb") as file:
        encoding = encoding_from_bom(file.read(4))
        file.seek(len(BOM.encode(encoding)) if encoding else 0)
        errors = "surrogateescape" if encoding in (None, "utf-8") else "replace"
        with TextIOWrapper(file, encoding or "utf-8", errors, newline="\n") as stream:
            while block := stream.read(_BLOCK):
                yield with_lf(block + stream.readline(_MAX_LINE_CHARACTERS))


@lru_cache(maxsize=1)
def _compile(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        advice = "Put \\ before a literal ( [ { * + or ?."
        raise ToolError(f"The pattern is not a valid regex: {error}. {advice}") from None
