"""Finding a project's test runner, and reading what runners print."""

import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.protocol.tools import Command

_PYTHON_MARKS = ("pytest.ini", "conftest.py", "test_*.py", "*_test.py", "test*/test_*.py", "test*/*/test_*.py")
_LOCKS = {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test", "bun.lock": "bun run test"}
_FAILURE = re.compile(
    r"""^(?: (?:FAILED|ERROR)\ (\S+\.py\S*?(?:\[.*?\])?)(?:\ -\ .*)?  # pytest
    | (?:FAIL|ERROR):\ (\w+\ \(.+\))  # unittest
    | \ *---\ FAIL:\ (\S+)\ .*  # go
    | ----\ (\S+)\ stdout\ ----  # cargo
    | \ *not\ ok\ \d+\ (?:-\ )?(.+)  # TAP
    | \ *✖\ (.+)\ \([\d.]+ms\)  # node
    | \ *●\ (?!Console)(.+) | \ *FAIL\ +(\S+\ >\ .+)  # jest, vitest
    )$""",
    re.MULTILINE | re.VERBOSE,
)
_NOISE = re.compile(
    r"""\s*$ | [.sxXFE]+\s*(\[\ *\d+%\]|\d+/\d+)?$ | \S+\ (PASSED|[.sxX]+)\s+\[\ *\d+%\]$ | test\ .*\ \.\.\.\ ok$
    | \s*(✓|✔|PASS\ |ok\ [\d\ ]|===\ RUN|---\ PASS|\?\s+\S+\s+\[no\ test|Compiling\ |Downloaded\ |Downloading\ |>\ \S+@)
    | \s*(at\ )?.*\(?node:(internal|async_hooks)""",
    re.VERBOSE,
)
_MOST_FAILURES = 200
_LINES_OF_A_PASS = 8


def find_tests(start: Path, project: Path, named: Sequence[str], target: str = "") -> Command | None:
    """The project's `named` checks, else the runner nearest to `start`. `target` narrows a runner."""
    if named and not target:
        return Command(named[0] if len(named) == 1 else " && ".join(f"({check})" for check in named), project)
    for folder in (*(up for up in (start, *start.parents) if up.is_relative_to(project)), project):
        if runner := _runner(folder, shlex.quote(target) if target else ""):
            return Command(runner.strip(), folder)
    return None


def failures_in(output: str) -> tuple[str, ...]:
    """Empty if there are too many to compare."""
    names = dict.fromkeys(next(filter(None, match.groups())) for match in _FAILURE.finditer(output))
    return tuple(names) if len(names) <= _MOST_FAILURES else ()


def without_noise(output: str, *, passed: bool) -> str:
    lines = output.splitlines()
    kept = [line for line in lines if not _NOISE.match(line[:300])] or lines[-1:]
    return "\n".join(kept[-_LINES_OF_A_PASS:] if passed else kept)


def _runner(folder: Path, target: str) -> str:
    if (folder / "Cargo.toml").is_file():
        return f"cargo test -q {target}"
    if (folder / "go.mod").is_file():
        return f"go test {target or './...'}"
    if re.search(r'"test"\s*:\s*"(?!echo \\"Error: no test)', _text(folder / "package.json")):
        manager = next((run for lock, run in _LOCKS.items() if (folder / lock).is_file()), None)
        return f"{manager} {target}" if manager else f"npm test {target and f'-- {target}'}"
    if "pytest" in _text(folder / "pyproject.toml") or any(any(folder.glob(mark)) for mark in _PYTHON_MARKS):
        return f"{_pytest(folder)} -q --tb=short {target}"
    task = re.search(r"^(test|check)\s*:(?!=)", _text(folder / "Makefile"), re.MULTILINE)
    return f"make {task[1]}" if task else ""


def _pytest(folder: Path) -> str:
    for environment in (".venv/bin", "venv/bin", ".venv/Scripts"):
        if shutil.which("pytest", path=folder / environment):
            return f"{environment}/python -m pytest"
    for lock, manager in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if (folder / lock).is_file() and shutil.which(manager):
            return f"{manager} run pytest"
    return "pytest" if shutil.which("pytest") else "python3 -m pytest"


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text(encoding="utf-8", errors="replace")
    return ""
