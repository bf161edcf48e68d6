"""What a search leaves out: whatever a .gitignore names, and folders that hold no source."""

import fnmatch
import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import find_repository_root
from tianshu_tui.workspace.files.text import read_text
from tianshu_tui.workspace.search.globs import compile_globs

ALWAYS_IGNORED = (
    ".git", ".hg/", ".svn/", ".jj/", "node_modules/", "bower_components/", "dist/", "target/", "venv/", ".venv/",
    ".next/", ".nuxt/", ".svelte-kit/", ".turbo/", ".parcel-cache/", ".gradle/", ".terraform/", "__pycache__/",
    ".tox/", ".nox/", ".mypy_cache/", ".pytest_cache/", ".ruff_cache/", ".hypothesis/",
)  # fmt: skip
_IGNORE_FILE_BYTES = 2**20
_SIMPLE_NAME = re.compile(r"[\w.*~-]+")
_SIMPLE_PATH = re.compile(r"[\w.-]+(/[\w.-]+)*")


class SearchScope(Value):
    """A folder to search, with the ignore rules that it inherits from its parents."""

    top: Path  # Where the rules start: the repository, else the project, else the folder itself.
    prefix: str  # The folder, relative to `top` and ending in a slash; empty for `top`.
    inherited: tuple[str, ...]  # In .gitignore syntax, relative to `top`, weakest first.

    @classmethod
    def of(cls, folder: Path, project: Path) -> "SearchScope":
        fallback = project if folder.is_relative_to(project) else folder
        top = find_repository_root(folder) or fallback
        if folder.is_relative_to(project) and project.is_relative_to(top):
            top = project
        lines = [*ALWAYS_IGNORED, *ignore_lines(top / ".git/info/exclude")]
        prefix = ""
        for name in folder.relative_to(top).parts:
            lines += [_rebase(line, prefix) for line in ignore_lines(top / prefix / ".gitignore")]
            rules = IgnoreRules(lines)
            # A search that names an ignored folder, or one emptied by `folder/*`, should see what is in it.
            emptied = rules.is_ignored(f"{prefix}{name}/\x01", False) and not rules.is_ignored(f"{prefix}\x01", False)
            if emptied or rules.is_ignored(prefix + name, True):
                return cls(folder, "", ())
            prefix += f"{name}/"
        # Older ripgreps lose the first line of a .gitignore that starts with a BOM.
        lines += [_rebase(line, prefix) for line in ignore_lines(folder / ".gitignore")[:1]]
        return cls(top, prefix, tuple(lines))


class IgnoreRules:
    """The rules of one .gitignore. Adjacent lines with the same effect share one regex, which is much faster."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._groups = []
        for negated, group in groupby(lines, key=lambda line: line.startswith("!")):
            patterns = [line.removeprefix("!") for line in group]
            for_files = [pattern for pattern in patterns if not pattern.endswith("/")]
            self._groups.append((not negated, (_matchers(for_files), _matchers(patterns))))
        self._groups.reverse()

    def is_ignored(self, path: str, is_folder: bool) -> bool | None:
        """Returns None if no rule matches the path. Its parent folders are not checked."""
        name = path.rpartition("/")[2]
        for ignores, matchers in self._groups:
            by_name, by_path = matchers[is_folder]
            if by_name.match(name) or by_path.match(path):
                return ignores
        return None


def ignore_lines(path: Path) -> list[str]:
    try:
        text = read_text(path, _IGNORE_FILE_BYTES) if path.is_file() else ""
    except OSError:
        return []
    lines = (line if line.endswith("\\ ") else line.rstrip() for line in text.split("\n"))
    return [line for line in lines if line.strip("!/") and not line.startswith("#")]


def _is_anchored(pattern: str) -> bool:
    return "/" in pattern.rstrip("/")


def _matchers(patterns: list[str]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    by_name = [pattern.rstrip("/") for pattern in patterns if not _is_anchored(pattern)]
    by_path = [re.sub(r"/\*\*$", "/**/*", pattern.strip("/")) for pattern in patterns if _is_anchored(pattern)]
    return _compile(by_name, _SIMPLE_NAME), _compile(by_path, _SIMPLE_PATH)


def _compile(patterns: list[str], simple: re.Pattern[str]) -> re.Pattern[str]:
    """fnmatch handles simple patterns as git does, which avoids importing wcmatch at startup."""
    if all(map(simple.fullmatch, patterns)):
        return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
    return compile_globs(patterns)


def _rebase(line: str, prefix: str) -> str:
    """Rewrites a line of the .gitignore in `prefix` so that it means the same at the top folder."""
    if not prefix:
        return line
    pattern = line.removeprefix("!")
    folder = re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", prefix)
    below = pattern.removeprefix("/") if _is_anchored(pattern) else f"**/{pattern}"
    return f"{'!' if line.startswith('!') else ''}/{folder}{below}"
