"""Which files changed and which checks ran afterwards, as a view of the log."""

import os
import re
from itertools import chain
from typing import NamedTuple

from tianshu_tui.base.text import pluralize
from tianshu_tui.policy.shell.check_names import CHECK_SCRIPT, INTERPRETER, TEST_FILE
from tianshu_tui.protocol.entries import (
    Check,
    CheckRan,
    Entry,
    Excused,
    FileChange,
    FilesChanged,
    GoalChanged,
    Proof,
    TurnEnded,
    UserMessage,
)

PROSE = re.compile(r".*(\.(md|rst|adoc|png|jpe?g|gif)|README|LICENSE)", re.IGNORECASE)
# What checks leave behind in a project that does not ignore it.
CHECK_BYPRODUCTS = re.compile(
    r"[/\\](__pycache__|\.\w+_cache|\.hypothesis|\.tox|[^/\\]+\.egg-info)[/\\]|[/\\]\.coverage$"
)
_OUR_OWN = re.compile(r"[/\\]\.tianshu[/\\](?!worktrees[/\\]|config\.json$)")
_NAMES_THE_CHECKS = os.path.join(".tianshu", "config.json")
_RUNS_THE_CHECKS = re.compile(r"(run[_-]?)?(tests?|checks?|lint|verify)\.sh|config\.json")
_SHAPES_THE_CHECKS = ("Makefile", "justfile", "package.json", "pytest.ini", "tox.ini", "conftest.py")
_NAMED_FAILURES = 3


class ProofStatus(NamedTuple):
    proof: Proof
    reason: str


class FileEvidence(NamedTuple):
    original: str
    version: str
    first_at: int
    at: int
    work_began: int


class CheckEvidence(NamedTuple):
    at: int
    run: CheckRan
    old: frozenset[str]  # Its failures that were there before the work changed anything.

    @property
    def only_old(self) -> bool:
        return bool(self.old) and self.old >= set(self.run.failures)

    @property
    def described(self) -> str:
        run = self.run
        new = [name for name in run.failures if name not in self.old]
        names = ", ".join(new[:_NAMED_FAILURES]) + (" and more" if len(new) > _NAMED_FAILURES else "")
        old = f"{pluralize(len(self.old), 'failure')} from before the changes" if self.old else ""
        return "; ".join(filter(None, [f"`{run.title}` {run.detail}", names, old]))


class Evidence:
    """Times are counts of entries. "The work" means this turn or, under a goal, everything since the goal was set."""

    def __init__(self, required: tuple[str, ...]) -> None:
        self.files: dict[str, FileEvidence] = {}  # By their paths as logged, the latest last.
        self.checks: dict[Check, CheckEvidence] = {}  # The latest run of each check that no wider check has replaced.
        self.turn_began = 0
        self._required = required
        self._programs = set(map(_program_in, required))
        self._check_files: set[str] = set()  # Changed files that may define what a check does.
        self._now = self.work_began = self.changed_at = self._checked_at = 0
        self._in_turn = self._under_goal = False
        self._old_failures: frozenset[str] = frozenset()
        self._excused_at, self._excuse = 0, ""

    def apply(self, entry: Entry) -> None:
        self._now += 1
        match entry:
            case UserMessage() if not self._in_turn:
                self._in_turn, self.turn_began = True, self._now
                self.work_began = self.work_began if self._under_goal else self._now
            case TurnEnded():
                self._in_turn = False
            case GoalChanged():
                if entry.is_new:
                    self.work_began = self._now
                self._under_goal = entry.state == "active"
            case FilesChanged():
                for change in entry.changes:
                    self._change(change, entry.by)
            case CheckRan():
                self._check(entry)
            case Excused():
                self._excused_at, self._excuse = self._now, entry.reason

    def changed_since(self, at: int) -> list[str]:
        return [path for path, file in self.files.items() if file.at > at]

    def of_file(self, path: str) -> ProofStatus:
        return self._finding(self.files[path].at, self.files[path].work_began, path)

    def of_files(self, paths: list[str]) -> ProofStatus:
        """A check that passed after the last change covers all the files, unless it left their tests out."""
        untested = {folder for ran in self.checks.values() for folder in ran.run.untested}
        doubtful = (self.of_file(path) for path in paths if os.path.dirname(path) in untested)
        last = self.of_file(paths[-1])
        return next((found for found in chain([last], doubtful) if found.proof != "verified"), last)

    def of_work(self) -> ProofStatus:
        """A goal needs a check of its own, even if it changed nothing."""
        if changed := self.changed_since(self.work_began):
            return self.of_files(changed)
        last = next(reversed(self.files.values()), None)
        last_change = last.at if last else 0
        return self._finding(max(last_change, self.work_began) if self._under_goal else last_change, self.work_began)

    @property
    def is_excused(self) -> bool:
        return self._excused_at > max(self.changed_at, self.work_began)

    def already_failing(self, failures: tuple[str, ...]) -> frozenset[str]:
        return self._old_failures.intersection(failures) if self.changed_at > self.work_began else frozenset()

    def _finding(self, changed_at: int, work_began: int, path: str = "") -> ProofStatus:
        fresh = [ran for ran in reversed(self.checks.values()) if ran.at > changed_at]
        failed = [ran for ran in fresh if ran.run.outcome == "failed"]
        passed = [ran for ran in fresh if ran.run.outcome == "passed"]
        if new := [ran for ran in failed if not ran.only_old]:
            return ProofStatus("failed", new[0].described)
        missing = [
            f"`{ran.run.title}` failed, and has not run since the last change"
            for ran in self.checks.values()
            if work_began < ran.at <= changed_at and ran.run.outcome == "failed"
        ] + [
            f"the project's check `{command}` has not passed since the last change"
            for command in self._required
            if not any(Check(command) in ran.run.checks for ran in passed)
        ]
        if passed and all(os.path.dirname(path) in ran.run.untested for ran in passed):
            missing.append(f"{passed[0].described}, but the tests for {os.path.basename(path)} have not run")
        if passed and not (failed or missing):
            return self._passed(passed, work_began)
        excuse = [f"the model says: {self._excuse}"] if self._excused_at > changed_at else []
        if obstacles := [ran.described for ran in fresh if ran.only_old or ran.run.outcome == "blocked"][:1] + excuse:
            return ProofStatus("blocked", "; ".join(obstacles))
        masked = [ran.described for ran in fresh if ran.run.outcome == "masked"]
        return ProofStatus("unverified", [*masked, *missing, "no check has run since the last change"][0])

    def _passed(self, passed: list[CheckEvidence], work_began: int) -> ProofStatus:
        """A check that the work rewrote proves nothing. A changed Makefile or the like is only mentioned."""
        reason = "; ".join(dict.fromkeys(ran.described for ran in passed))
        programs = self._programs | {check.runner for ran in passed for check in ran.run.checks}
        edited = {path: self.files[path] for path in sorted(self._check_files & self.files.keys())}
        names = [
            os.path.basename(path)
            for path, file in edited.items()
            if file.at > work_began and file.version != file.original
        ]
        if own := [name for name in names if name in programs or _RUNS_THE_CHECKS.fullmatch(name)]:
            return ProofStatus("blocked", f"{reason}, but the work changed the check itself, in {', '.join(own)}")
        shaping = ", ".join(name for name in _SHAPES_THE_CHECKS if name in names)
        return ProofStatus("verified", f"{reason}, with {shaping} changed" if shaping else reason)

    def _change(self, change: FileChange, by: str) -> None:
        if CHECK_BYPRODUCTS.search(change.path) or _OUR_OWN.search(change.path):
            return
        if self.changed_at <= self.work_began:
            self._old_failures = frozenset(name for ran in self.checks.values() for name in ran.run.failures)
        self.changed_at = self._now
        known = self.files.pop(change.path, None)
        original, first_at = (known.original, known.first_at) if known else (change.before, self._now)
        name = os.path.basename(change.path)
        is_check = name in self._programs or (CHECK_SCRIPT.fullmatch(name) and not TEST_FILE.fullmatch(name))
        if change.path.endswith(_NAMES_THE_CHECKS) or (original and (is_check or name in _SHAPES_THE_CHECKS)):
            self._check_files.add(change.path)
        # A check that passed with the file changed says nothing about the file as it was.
        if change.after != original or (original and by != "rewind" and self._checked_at > first_at):
            self.files[change.path] = FileEvidence(original, change.after, first_at, self._now, self.work_began)

    def _check(self, run: CheckRan) -> None:
        ran = CheckEvidence(self._now, run, self.already_failing(run.failures))
        for check in run.checks:
            if run.outcome in ("passed", "failed"):
                self._checked_at = self._now
                covered = _covers if run.outcome == "passed" else Check.__eq__
                self.checks = {other: old for other, old in self.checks.items() if not covered(check, other)}
                self.checks[check] = ran
            else:
                # A run without a result is kept under another key, so that it does not replace a real result.
                self.checks[Check(check.runner, (*check.targets, run.outcome), check.folder)] = ran


def _program_in(command: str) -> str:
    names = map(os.path.basename, command.split())
    return next((name for name in names if not (name in ("sh", "bash") or INTERPRETER.fullmatch(name))), "")


def _covers(wide: Check, narrow: Check) -> bool:
    if (wide.runner, wide.folder) != (narrow.runner, narrow.folder):
        return False
    if len(wide.targets) != 1:
        return wide.targets in ((), narrow.targets)
    whole = wide.targets[0].rstrip("/")
    others = [each for each in narrow.targets if not re.match(rf"{re.escape(whole)}($|[/:.\[])", each)]
    # The other arguments may be filters, as after -k, but must not name another file.
    return len(others) < len(narrow.targets) and not any("/" in each or "." in each for each in others)
