"""Finds a project's test command, and parses the output of test runners."""

import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.protocol.entries import Check
from tianshu_tui.protocol.tools import Command

_PYTEST_GLOBS = ("pytest.ini", "conftest.py", "test_*.py", "*_test.py", "test*/test_*.py", "test*/*/test_*.py")
_COMMAND_BY_LOCKFILE = {"pnpm-lock.yaml": "pnpm test", "yarn.lock": "yarn test", "bun.lock": "bun run test"}
# These patterns are slow to compile, so they stay strings until they are first used.
_FAILURE = r"""(?mx)
    ^(?: (?:FAILED|ERROR)\ (\S+\.py\S*?(?:\[.*?\])?)(?:\ -\ .*)?  # pytest
    | (?:FAIL|ERROR):\ (\w+\ \(.+[)\]])  # unittest
    | \ *---\ FAIL:\ (\S+)\ .* | FAIL\t(\S+\ \[\w+\ failed\])  # go
    | ----\ (\S+)\ stdout\ ----  # cargo
    | \ *not\ ok\ \d+\ (?:-\ )?(.+)  # TAP
    | \ *✖\ (.+)\ \([\d.]+ms\)  # node
    | \ *●\ (?!Console)(.+) | \ *FAIL\ +(\S+).*\s+●\ Test\ suite\ failed\ to\ run  # jest
    | \ *FAIL\ +(\S+\ >\ .+) | \ *FAIL\ +(\S+)\ \[\ .+\ \]  # vitest
    )$"""
_SAYS_NONE_RAN = r"""(?mx)
    ^(?: =*\ ?(no\ tests\ ran|\d+\ (skipped|deselected)(,\ .*)?)\ in\ [\d.]+s.*  # pytest
    | Ran\ 0\ tests\ in\ .* | Ran\ (?P<all>\d+)\ tests?\ in\ .*\s+OK\ \(skipped=(?P=all)\)  # unittest
    | (ok|\?)\ .*\[no\ test(\ files|s\ to\ run)\] | running\ 0\ tests | test\ result:\ ok\.\ 0\ passed.*  # go, cargo
    | No\ test(s|\ files)\ found.* | \ *Tests:?\ +\d+\ skipped.* | [\#\u2139]\ pass\ 0 | \ *0\ passing\ .*  # JavaScript
    | make:\ ('(tests?|check)'\ is\ up\ to\ date|Nothing\ to\ be\ done\ for\ '(tests?|check)')\.
    )$"""
_SAYS_SOME_RAN = r"(?m)\b[1-9]\d{0,8} pass(ed|ing)|\bpass [1-9]|^ok[ \t]+\S+\s+\S+(\s+coverage.*)?$|^Ran [1-9].*\s+OK$"
_MANIFESTS = ("Cargo.toml", "go.mod", "package.json", "pyproject.toml", "setup.py")
_ONE_LANGUAGE_RUNNERS = ("pytest", "go test", "cargo test")
_MAX_FAILURES = 200


def find_tests(start: Path, project: Path, named: Sequence[str], target: str = "") -> Command | None:
    """Returns the project's `named` checks, or else the test runner nearest to `start`, limited to `target`."""
    if named and not target:
        return Command(named[0] if len(named) == 1 else " && ".join(f"({check})" for check in named), project)
    for folder in (*(up for up in (start, *start.parents) if up.is_relative_to(project)), project):
        if runner := _test_command(folder, shlex.quote(target) if target else ""):
            return Command(runner.strip(), folder)
    return None


def leaves_untested(checks: Sequence[Check], folder: Path, project: Path) -> bool:
    """Whether the folder has tests of its own that none of these checks can have run."""
    if not (folder.is_relative_to(project) and (own := find_tests(folder, project, ()))):
        return False
    for check in checks:
        above = (up for up in (project / check.folder / "_").parents if up.is_relative_to(project))
        package = next((up for up in above if any((up / name).is_file() for name in _MANIFESTS)), project)
        is_unrelated = own.cwd != package and check.runner in _ONE_LANGUAGE_RUNNERS and check.runner not in own.text
        if folder.is_relative_to(package) and not is_unrelated:
            return False
    return True


def ran_no_test(output: str) -> bool:
    return bool(re.search(_SAYS_NONE_RAN, output)) and not re.search(_SAYS_SOME_RAN, output)


def failures_in(output: str) -> tuple[str, ...]:
    """Returns the names of the failed tests, or nothing if there are too many to compare."""
    names = dict.fromkeys(next(filter(None, match.groups())) for match in re.finditer(_FAILURE, output))
    return tuple(names) if len(names) <= _MAX_FAILURES else ()


def _test_command(folder: Path, target: str) -> str:
    if (folder / "Cargo.toml").is_file():
        return f"cargo test -q {target}"
    if (folder / "go.mod").is_file():
        return f"go test {target or './...'}"
    if re.search(r'"test"\s*:\s*"(?!echo \\"Error: no test)', _read(folder / "package.json")):
        manager = next((run for lock, run in _COMMAND_BY_LOCKFILE.items() if (folder / lock).is_file()), None)
        return f"{manager} {target}" if manager else f"npm test {target and f'-- {target}'}"
    if "pytest" in _read(folder / "pyproject.toml") or any(any(folder.glob(glob)) for glob in _PYTEST_GLOBS):
        return f"{_pytest_command(folder)} -q --tb=short {target}"
    task = re.search(r"^(test|check)\s*:(?!=)", _read(folder / "Makefile"), re.MULTILINE)
    return f"make {task[1]}" if task else ""


def _pytest_command(folder: Path) -> str:
    for environment in (".venv/bin", "venv/bin", ".venv/Scripts"):
        if shutil.which("pytest", path=folder / environment):
            return f"{environment}/python -m pytest"
    for lock, manager in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if (folder / lock).is_file() and shutil.which(manager):
            return f"{manager} run pytest"
    return "pytest" if shutil.which("pytest") else "python3 -m pytest"


def _read(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text(encoding="utf-8", errors="replace")
    return ""
