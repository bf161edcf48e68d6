"""Recognizes a command that tests or builds, so that its output is folded and a pipe does not hide its status."""

import asyncio
import re
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.policy.shell.check_names import may_run_a_check
from tianshu_tui.protocol.tools import Command

_BUILD = re.compile(r"(^|[;&(\n])\s*(\./)?(mvnw?|gradlew?|ninja|cmake --build|make)\b")
_PICKS_LINES = re.compile(r"\|&?\s*(e?grep|rg|awk|sed)\b(?!\s+-v)")  # The model then asked for the lines that it gets.


class CheckHandling(Value):
    folds: bool = False
    piped: tuple[tuple[int, int], ...] = ()  # The byte ranges of the checks whose output goes into a pipe.
    is_check: bool = False


async def handling_of(command: Command) -> CheckHandling:
    root = Path(command.cwd.anchor)  # A check outside the project is no evidence, but its output is treated alike.

    def read() -> CheckHandling:
        from tianshu_tui.policy.shell.checks import checks_in, piped_checks

        is_check = bool(checks_in(command, root, ()))
        tests_or_builds = is_check or bool(_BUILD.search(command.text))
        piped = tuple((each.start, each.end) for each in piped_checks(command, root, ()))
        return CheckHandling(tests_or_builds and not _PICKS_LINES.search(command.text), piped, is_check)

    is_possible = may_run_a_check(command.text) or _BUILD.search(command.text)
    return await asyncio.to_thread(read) if is_possible else CheckHandling()
