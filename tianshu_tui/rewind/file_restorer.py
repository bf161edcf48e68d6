"""Takes the file changes of some log records back: plans it, asks the user about doubts, restores and reports."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from tianshu_tui.base.text import join_limited, pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import RewindPreviewed
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.rewind.checkpoints.plan import CheckpointMissing, FileRestore, RewindPlan, plan_reversal
from tianshu_tui.rewind.checkpoints.restoring import restore
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.session.log import Record
from tianshu_tui.workspace.files.diffs import lines_of

PREVIEWED_FILES = 50
PREVIEWED_LINES = 400  # Of each file.
_KEEP, _KEEP_ALL, _FORCE, _FORCE_ALL = "Keep it", "Keep all of them", "Go back anyway", "Go back in all of them"
_GO_ON, _CANCEL = "Go back", "Cancel"


class FileRestorer(Value):
    checkpoints: Checkpoints
    paths: Paths
    label: Callable[[Path], str]
    asker: Asker | None  # None in a headless run.

    async def preview(self, name: str, records: list[Record]) -> RewindPreviewed:
        plan = await self._plan(records)
        warnings = [f"{step.warning}. You will be asked." for step in plan.steps[:PREVIEWED_FILES] if step.doubt]
        diff = await asyncio.to_thread(lambda: "".join(map(_short_diff, plan.changes[:PREVIEWED_FILES])))
        return RewindPreviewed(name, len(plan.changes), diff, (*warnings, *plan.limits))

    async def agreed_plan(self, records: list[Record]) -> RewindPlan | None:
        """Returns None if the user cancels. With nobody to ask, every doubtful file stays as it is."""
        plan = await self._plan(records)
        if self.asker is None:
            return plan
        answer: str | None = _GO_ON
        if plan.limits and plan.steps:
            question = "\n".join(["Not everything can go back.", *plan.limits])
            answer = await self.asker.ask(question, (_GO_ON, _CANCEL), default=_GO_ON)
        doubtful = [at for at, step in enumerate(plan.steps) if step.doubt]
        for at in doubtful:
            step = plan.steps[at]
            if answer not in (None, _CANCEL, _KEEP_ALL, _FORCE_ALL):
                for_all = (_KEEP_ALL, _FORCE_ALL) if at != doubtful[-1] else ()
                diff = _short_diff(step.forced()).rstrip()
                question = f"{step.warning}. Going back anyway would do this:\n\n{diff}"
                answer = await self.asker.ask(question, (_KEEP, _FORCE, *for_all, _CANCEL), default=_KEEP)
            if answer in (_FORCE, _FORCE_ALL):
                plan.steps[at] = step.forced()
        return None if answer in (None, _CANCEL) else plan

    async def carry_out(self, plan: RewindPlan) -> list[str]:
        """Returns the lines of a report for the user."""
        changes, kept = plan.changes, [step for step in plan.steps if step.doubt]
        failures = await restore(changes, plan.reverses, self.checkpoints, self.paths)
        report = []
        for verb, exists in (("Restored", True), ("Removed", False)):
            if names := [step.label for step in changes if bool(step.wanted) == exists and step.path not in failures]:
                report.append(f"{verb} {join_limited(names)}.")
        report += [f"{step.warning}, so that change was left as it is." for step in kept[:PREVIEWED_FILES]]
        if rest := kept[PREVIEWED_FILES:]:
            report.append(f"So were those to {join_limited([step.label for step in rest])}.")
        return [*report, *failures.values(), *plan.limits]

    async def _plan(self, records: list[Record]) -> RewindPlan:
        try:
            return await asyncio.to_thread(plan_reversal, records, self.checkpoints.copies, self.label)
        except CheckpointMissing as error:
            outcome = "So the files cannot go back that far, and nothing was changed."
            raise TianshuError(f"{error} {outcome} `/rewind N conversation` needs none.") from None


def _short_diff(step: FileRestore) -> str:
    lines = lines_of(step.diff())
    rest = f"… and {pluralize(len(lines) - PREVIEWED_LINES, 'more line')}\n" if len(lines) > PREVIEWED_LINES else ""
    return "".join(lines[:PREVIEWED_LINES]) + rest
