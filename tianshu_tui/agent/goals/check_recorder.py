"""Logs how each check (a test run, a linter or a build) came out, from the exit code of the command that ran it."""

import asyncio
import os
import re
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from tianshu_tui.agent.goals.evidence import PROSE, Evidence
from tianshu_tui.agent.observers import FinishedCall
from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.policy.shell.check_names import RUNS_NO_TESTS, TEST_FILE, may_run_a_check
from tianshu_tui.protocol.entries import Check, CheckRan, PermissionDecided
from tianshu_tui.protocol.tools import Command, Output
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.checkpoints.versions import unescape_path
from tianshu_tui.workspace.shell import Shell
from tianshu_tui.workspace.testing import failures_in, leaves_untested, ran_no_test

_CANNOT_START = (126, 127)
_NO_MODULE = re.compile(r"^\S*python[\d.]*: No module named \w+$", re.MULTILINE)
_STOPS_READING = re.compile(r"\|&?\s*(head\b|grep\s+-\w*[qm])")  # The check may then fail of the closed pipe.
_FOUND_NO_TEST = 5  # Of pytest and unittest.
_TITLE_CHARACTERS = 100


class _StartedCheck(Value):
    command: str
    checks: dict[Check, bool]  # True if the command's exit code reflects that check's result.
    changed_at: int  # The time of the last change before the check started.
    untested: tuple[str, ...]
    piped: dict[int, tuple[Check, ...]]  # Checks that report their own exit code, by where they start.


class CheckRecorder(Value):
    evidence: Evidence
    checkpoints: Checkpoints
    shell: Shell
    project: Path
    configured: tuple[str, ...]  # The commands in the `agent.checks` setting.
    _jobs: dict[int, _StartedCheck] = field(default_factory=dict)

    async def observe(self, call: FinishedCall, output: Output) -> Output:
        if call.arguments.get("before_changes"):  # It says nothing about the files as they are.
            return output
        if (command := call.effects.runs) and (checks := await self._checks_in(command)):
            # Commands' changes are logged late, and must not seem to have come after the check.
            await self.checkpoints.catch_up()
            piped = await asyncio.to_thread(self._piped_checks, command)
            untested = await self._untested(checks | {check: True for each in piped.values() for check in each})
            started = _StartedCheck(command.text, checks, self.evidence.changed_at, untested, piped)
            if output.job is None or output.exit_code is not None:
                return self._with_result(started, output)
            self._jobs[output.job] = started
        elif output.job in self._jobs and output.exit_code is not None:
            await self.checkpoints.catch_up()
            if (started := self._jobs.pop(output.job)).changed_at == self.evidence.changed_at:
                return self._with_result(started, output)
        return output

    async def refused(self, decision: PermissionDecided) -> list[CheckRan]:
        checks = await self._checks_in(Command(decision.title, self.shell.cwd))
        return [CheckRan(_title(decision.title), tuple(checks), "blocked", "was not allowed to run")] if checks else []

    async def _checks_in(self, command: Command) -> dict[Check, bool]:
        if not (may_run_a_check(command.text) or any(check in command.text for check in self.configured)):
            return {}

        def read() -> dict[Check, bool]:
            from tianshu_tui.policy.shell.checks import checks_in

            return checks_in(command, self.project, self.configured)

        return await asyncio.to_thread(read)

    def _piped_checks(self, command: Command) -> dict[int, tuple[Check, ...]]:
        from tianshu_tui.policy.shell.checks import piped_checks

        return {each.start: each.checks for each in piped_checks(command, self.project, self.configured)}

    async def _untested(self, checks: dict[Check, bool]) -> tuple[str, ...]:
        """Returns the changed folders whose tests did not run. A linter, a build or a new script is not a test."""
        if self.configured:
            return ()
        files = self.evidence.files
        new_files = {os.path.basename(path) for path, file in files.items() if not file.original}
        tests = [
            check
            for check, sets_exit_code in checks.items()
            if sets_exit_code and not RUNS_NO_TESTS.fullmatch(check.runner)
            if check.runner not in new_files or TEST_FILE.fullmatch(check.runner)
        ]
        folders = sorted({os.path.dirname(path) for path in files if not PROSE.fullmatch(path)})
        return await asyncio.to_thread(
            lambda: tuple(each for each in folders if leaves_untested(tests, Path(unescape_path(each)), self.project))
        )

    def _with_result(self, started: _StartedCheck, output: Output) -> Output:
        title, (conclusive, code) = _title(started.command), _decisive(started, output)
        if not conclusive:
            detail = "proves nothing, because of what surrounds the check"
            ran = CheckRan(title, tuple(started.checks), "masked", detail)
        elif code is None or code in _CANNOT_START or (code and _NO_MODULE.search(output.text)):
            ran = CheckRan(title, conclusive, "blocked", "did not finish" if code is None else "could not start")
        elif code in (0, _FOUND_NO_TEST) and ran_no_test(output.text):
            # A filter that matches no test must not count as a reason why the tests cannot run.
            is_narrowed = all(check.targets for check in conclusive)
            ran = CheckRan(title, conclusive, "masked" if is_narrowed else "blocked", "ran no test")
        elif code:
            ran = CheckRan(title, conclusive, "failed", f"exited {code}", failures_in(output.text))
        else:
            ran = CheckRan(title, conclusive, "passed", "passed", untested=started.untested)
        if old := sorted(self.evidence.already_failing(ran.failures)):
            which = "All of these" if len(old) == len(ran.failures) else ", ".join(old[:10])
            output = replace(output, text=f"{output.text}\n[{which} failed before your changes too.]")
        return replace(output, facts=(*output.facts, ran))


def _decisive(started: _StartedCheck, output: Output) -> tuple[tuple[Check, ...], int | None]:
    """Returns the checks whose result is known, and the exit code that stands for them."""
    conclusive = tuple(check for check, sets_exit_code in started.checks.items() if sets_exit_code)
    codes = {check: code for at, code in output.piped_codes.items() for check in started.piped.get(at, ())}
    if _STOPS_READING.search(started.command) and not failures_in(output.text):
        codes = {check: code for check, code in codes.items() if not code}
    if output.exit_code is None or not codes:
        return conclusive, output.exit_code
    if failed := {check: code for check, code in codes.items() if code}:
        return tuple(failed), next(iter(failed.values()))
    others = tuple(check for check in conclusive if check not in codes)
    return (others, output.exit_code) if others and output.exit_code else ((*codes, *others), 0)


def _title(command: str) -> str:
    words = one_line(command)
    return words if len(words) <= _TITLE_CHARACTERS else f"…{words[1 - _TITLE_CHARACTERS :]}"
