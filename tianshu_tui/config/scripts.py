"""Detects changes to the project's scripts that hooks and MCP servers run.

Such a script runs outside the sandbox, but a command inside the sandbox can rewrite it.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tianshu_tui.protocol.interfaces import Asker

_COMPUTED_FOLDER = re.compile(r"(\$\w+|\$\{[^}]*\}|\$\([^)]*\))(?=[\"']?[/\\])")
_WORD = re.compile(r"[^\s\"'`;&|()<>=]+")
_CODE = re.compile(r"\.((ba|z)?sh|fish|py|[cm]?[jt]sx?|rb|pl|php|lua|go|jar|awk|ps1|bat|cmd|exe)$", re.IGNORECASE)
_INTERPRETER = re.compile(r"(.*/)?(\.|source|(ba|z|da)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|run)")
# These two are compiled only if there is a hook. A runner must start a command, or follow a wrapper such as `env`.
_QUOTED = r"""(?s)-c\s+(['"])(.*?)\1|'[^']*'|"[^"]*\""""
_RUNNER = (
    r"(?:^|[;&|(){`\n])\s*"
    r"(?>(?:\w+=\S*|[-\d]\S*|!|if|then|else|do|env|exec|time|timeout|nice|xargs|\S*sh|\S*python[\d.]*)\s+)*"
    r"(?:[^\s;&|]*/)?(g?make|just|rake|np[mx]|pnpm|yarn|bunx?|uv|poetry|pytest|[nt]ox|pre-commit|cargo|gradle|mvn)"
    r"(?![\w./=-])"
)
_SKIP, _RUN = "Don't run it", "Run it"


def script_digests(command: Sequence[str], project: Path, folder: str = "") -> dict[str, str]:
    """Returns a digest of each script that the command names. Data files are skipped, as they change by themselves."""
    found = {}
    for file, is_run in _candidate_files(command, project / folder):
        with suppress(OSError, ValueError):
            path = Path(os.path.normpath(file))
            is_code = is_run or _CODE.search(path.name) or (os.name != "nt" and os.access(file, os.X_OK))
            if not (is_code and file.is_file()):
                continue
            if (real := file.resolve()).is_relative_to(project):
                status = real.stat()
                version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                found[os.path.relpath(path, project)] = _digest(real, version)
            elif path.is_relative_to(project):  # For a link out of the project, only its target's name is recorded.
                found[os.path.relpath(path, project)] = str(real)
    return found


def task_runners_in(command: str) -> list[str]:
    """Returns the task runners in a command, such as `make`, which run the project's code without naming a file."""
    return re.findall(_RUNNER, re.sub(_QUOTED, r"\2", command))


class ScriptGuard:
    """Tracks one command's scripts, as they were at the start or as the user last accepted them."""

    def __init__(self, command: Sequence[str], project: Path, folder: str = "") -> None:
        self._arguments = command, project, folder
        self._accepted = self._declined = script_digests(*self._arguments)

    async def objection(self, runner: str, asker: Asker) -> str:
        """Returns why the command must not run, or "" if it may. The user is asked once for each change."""
        current = script_digests(*self._arguments)
        if not (changed := ", ".join(name for name in current if current[name] != self._accepted.get(name))):
            return ""
        question = f"{runner} runs {changed} outside the sandbox, and that has changed since the start. Run it?"
        if current != self._declined and await asker.ask(question, (_SKIP, _RUN), default=_SKIP) == _RUN:
            self._accepted = current
            return ""
        self._declined = current
        return f"was not run, because {changed} has changed. Look at the change, and start Tianshu again."


def _candidate_files(command: Sequence[str], start: Path) -> Iterator[tuple[Path, bool]]:
    """Yields each word that may name a file, and whether it is passed to an interpreter."""
    folders = [start]
    for words in _tokenizations([_COMPUTED_FOLDER.sub(".", part) for part in command]):
        previous = option = ""
        for word in words:
            if word.startswith("-"):
                option = word
                continue
            module = word.replace(".", "/")
            names = (f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py") if option == "-m" else (word,)
            is_run = bool(_INTERPRETER.fullmatch(previous))
            yield from ((folder / name, is_run) for folder in folders for name in names)
            if previous == "cd" or option == "--directory":
                folders.append(folders[-1] / word)
            previous, option = word, ""


def _tokenizations(command: list[str]) -> Iterator[list[str]]:
    """Splits the command in several ways, since quotes may hold a name with a space or a command for `sh -c`."""
    yield command
    yield _WORD.findall(line := " ".join(command))
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        yield list(lexer)


@lru_cache(maxsize=256)
def _digest(file: Path, _version: tuple[int, ...]) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
