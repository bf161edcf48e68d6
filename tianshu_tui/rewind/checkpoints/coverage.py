"""Decides which files git ignores, and which folders a tool makes again, so that checkpoints can leave them out."""

import os
import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from tianshu_tui.rewind.checkpoints.git_files import git_folders
from tianshu_tui.rewind.checkpoints.repositories import GitIndex
from tianshu_tui.workspace.search.ignoring import IgnoreRules, ignore_lines

# Only tools give a folder one of these names. Other version control systems are here since half of one is useless.
_TOOL_NAMES = frozenset((
    "node_modules", "bower_components", "__pycache__", ".venv", ".next", ".nuxt", ".svelte-kit", ".turbo", ".tox",
    ".parcel-cache", ".gradle", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".dart_tool",
    ".hg", ".svn", ".jj",
))  # fmt: skip
# People use these names too, so they count only where git ignores the folder and a build file is beside it.
_USUAL_NAMES = frozenset((
    "dist", "target", "build", "_build", ".build", "obj", "venv", "vendor", "deps", "Pods", ".terraform", ".cache",
))  # fmt: skip
_BUILD_FILE = re.compile(
    r"(package|composer|deno|tsconfig|elm)\.json|(pyproject|Cargo|book|hugo)\.toml|setup\.(py|cfg)|requirements.*\.txt"
    r"|(GNU)?[Mm]akefile|CMakeLists\.txt|configure(\.ac)?|SConstruct|conf\.py|(meson|settings|build)\.[\w.]+|pom\.xml"
    r"|go\.mod|Gemfile|Podfile|Package\.swift|mix\.exs|rebar\.config|dune-project|pubspec\.yaml|project\.clj|deps\.edn"
    r"|.+\.(\w*proj|sln|cabal|tf|spec)"
)
# A tool has marked a folder with one of these files as its own. See https://bford.info/cachedir/ for the first.
_MARKERS = frozenset(("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"))

_Lines = tuple[tuple[str, tuple[str, ...]], ...]  # Folders with their ignore rules, nearest first.
_compile = lru_cache(maxsize=256)(IgnoreRules)


class FolderRules:
    """The ignore rules and the repository that apply in a folder, as they were when it was scanned."""

    def __init__(
        self, folder: str, names: Collection[str], above: "FolderRules | None", index: GitIndex | None
    ) -> None:
        """`index` is given if the folder is the top of a work tree, where outer rules stop."""
        lines = ignore_lines(git_folders(Path(folder))[1] / "info/exclude") if index else []
        lines += ignore_lines(Path(folder, ".gitignore")) if ".gitignore" in names else []
        inherited = () if index or not above else above._lines
        self._lines: _Lines = ((folder, tuple(lines)), *inherited) if lines else inherited
        self._names = names
        self.index: GitIndex | None = index or (above.index if above else None)
        self._in_ignored: bool = bool(above and not index and above._matches(folder, is_folder=True))

    def is_ignored(self, path: str, *, is_folder: bool = False) -> bool:
        """The path is directly in this folder. What git tracks is never ignored."""
        return self._matches(path, is_folder=is_folder) and not self.tracks(path, is_folder=is_folder)

    def tracks(self, path: str, *, is_folder: bool) -> bool:
        return bool(self.index and self.index.tracks(path, is_folder=is_folder))

    def is_made_by_tool(self, folder: str, *, was_covered: bool) -> bool:
        """A folder that was covered stays so, or a command could hide its changes by editing the ignore rules."""
        name = os.path.basename(folder)
        if name in _USUAL_NAMES and not was_covered and self._matches(folder, is_folder=True):
            return any(map(_BUILD_FILE.fullmatch, self._names))
        return name in _TOOL_NAMES

    def _matches(self, path: str, *, is_folder: bool) -> bool:
        return self._in_ignored or (_match_folder if is_folder else _match)(self._lines, path, is_folder)


def _match(rules: _Lines, path: str, is_folder: bool) -> bool:
    for folder, lines in rules:
        verdict = _compile(lines).is_ignored(path[len(folder) + 1 :].replace(os.sep, "/"), is_folder)
        if verdict is not None:
            return verdict
    return False


_match_folder = lru_cache(maxsize=1 << 15)(_match)  # Each scan asks about every folder.


def has_tool_marker(names: Collection[str]) -> bool:
    return not _MARKERS.isdisjoint(names)
