"""The searcher that runs ripgrep."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tianshu_tui.base.threads import StopCheck
from tianshu_tui.config.programs import find_program
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.searcher import Match

_COMMON_OPTIONS = ("--no-config", "--no-messages", "--null", "--path-separator=/")
# Ripgrep reads only the .gitignore files below the folder, because it would look for others above the repository.
_WALK_OPTIONS = (
    "--hidden", "--no-require-git", "--no-ignore-parent", "--no-ignore-dot", "--no-ignore-global",
    "--no-ignore-exclude", "--no-ignore-messages", "--glob=!.git",
)  # fmt: skip
_COUNT = re.compile(r"([^\0]+)\0(\d+)\r?\n")
_MATCH = re.compile(rb"([^\0]+)\0(\d+):([^\n]*)\n")


class RipgrepUnable(Exception):
    """Ripgrep is missing, or cannot do this search."""


class Ripgrep:
    def __init__(self, check: StopCheck) -> None:
        if not (program := find_program("rg")):
            raise RipgrepUnable
        self._program = program
        self._check = check

    def files(self, scope: SearchScope, name_filter: str | None) -> list[str]:
        skipped = len(f"./{scope.prefix}")
        return [path[skipped:] for path in self._walk(scope, name_filter, "--files").split("\0")[:-1]]

    def count(self, scope: SearchScope, name_filter: str | None, pattern: str) -> dict[str, int]:
        output = self._walk(scope, name_filter, "--count", "--crlf", f"--regexp={pattern}")
        skipped = len(f"./{scope.prefix}")
        return {path[skipped:]: int(count) for path, count in _COUNT.findall(output)}

    def matches(self, folder: Path, paths: Sequence[str], pattern: str, limit: int) -> dict[str, list[Match]]:
        options = ["--with-filename", "--no-heading", "--line-number", "--no-mmap", "--crlf", f"--max-count={limit}"]
        output = self._run(folder, *options, f"--regexp={pattern}", *(f"./{path}" for path in paths))
        if _MATCH.sub(b"", output):  # After a NUL byte, ripgrep says that the file matches but not where.
            raise RipgrepUnable
        found = defaultdict(list)
        for path, number, line in _MATCH.findall(output):
            found[os.fsdecode(path[2:])].append(Match(int(number), line.removesuffix(b"\r")))
        return found

    def _walk(self, scope: SearchScope, name_filter: str | None, *options: str) -> str:
        # The filter is a file type, because --glob would bring ignored files back.
        names = [f"--type-add=wanted:{name_filter}", "--type=wanted"] if name_filter else []
        try:
            with TemporaryDirectory(prefix="tianshu-") as scratch:
                rules = Path(scratch, "rules")
                rules.write_bytes("\n".join(scope.inherited).encode(errors="replace"))
                arguments = [*_WALK_OPTIONS, f"--ignore-file={rules}", *names, *options, f"./{scope.prefix}"]
                return os.fsdecode(self._run(scope.top, *arguments))
        except OSError:
            raise RipgrepUnable from None

    def _run(self, folder: Path, *arguments: str) -> bytes:
        command, pipe = [self._program, *_COMMON_OPTIONS, *arguments], subprocess.PIPE
        try:
            with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
                output, stderr = self._wait(process)
        except (OSError, ValueError):
            raise RipgrepUnable from None
        # A file that cannot be opened gives status 2 as well, but no message.
        has_failed = process.returncode > 1 and stderr and b"No files were" not in stderr
        if has_failed or process.returncode < 0:
            raise RipgrepUnable
        return output

    def _wait(self, process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        try:
            while True:
                self._check()
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=0.05)
        finally:
            process.kill()
