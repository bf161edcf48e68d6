"""Takes the file changes of some log records back: plans it, lets the user pick, restores and reports."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from pathlib import Path

from tianshu_tui.base.text import join_limited, pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import RestoreChoice, RewindPreviewed
from tianshu_tui.protocol.ops import Answer
from tianshu_tui.rewind.checkpoints.folders import folders_above, read_folders
from tianshu_tui.rewind.checkpoints.plan import MAX_NAMES, CheckpointMissing, RewindPlan, plan_reversal
from tianshu_tui.rewind.checkpoints.restoring import restore
from tianshu_tui.rewind.checkpoints.steps import OVERLAP, FileRestore
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.session.log import Record
from tianshu_tui.workspace.files.diffs import lines_of

PREVIEWED_FILES = 50
PREVIEWED_LINES = 400  # Of each file.
_PREVIEWED_NAMES = 5
_GO_BACK, _FORCE, _CANCEL = "Go back", "Take back the doubtful changes too", "Cancel"

AskAboutFiles = Callable[[str, str, tuple[str, ...], tuple[RestoreChoice, ...]], Awaitable[Answer | None]]


class RestoreReport(Value):
    lines: list[str]
    is_complete: bool  # False if something that the agent surely did is still there.


class FileRestorer(Value):
    checkpoints: Checkpoints
    paths: Paths
    label: Callable[[Path], str]
    ask: AskAboutFiles | None  # None in a headless run.

    async def preview(self, name: str, records: list[Record]) -> RewindPreviewed:
        plan = await self._plan(records, bool)
        warnings = _doubt_lines("You choose next", plan.steps, _PREVIEWED_NAMES)
        if git := _labels(step for step in plan.changes if step.git_folder):
            warnings.append(f"This also restores {join_limited(git)}.")
        files = [step for step in plan.changes if not step.git_folder]
        shown = files or [step.forced() for step in plan.steps]
        diff = await asyncio.to_thread(lambda: "".join(map(_short_diff, shown[:PREVIEWED_FILES])))
        return RewindPreviewed(name, len(files), diff, (*warnings, *plan.limits))

    async def agreed_plan(
        self,
        records: list[Record],
        *,
        always_ask: bool,
        with_unsure: bool = False,
        only: Callable[[str], bool] = bool,
        reverses: str = "",
    ) -> RewindPlan | None:
        """Returns None if the user cancels. With nobody to ask, every doubtful file stays as it is.

        `reverses` names the command whose work the records are, if they are not the agent's.
        """
        plan = await self._plan(records, only)
        if with_unsure:
            plan.steps = [step.forced() for step in plan.steps]
        has_doubts = any(step.doubt for step in plan.steps)
        if not (self.ask and plan.steps and (always_ask or has_doubts or plan.limits)):
            return plan
        rows = await asyncio.to_thread(_choices, plan)
        title = f"Reverse {reverses} in these files" if reverses else "Go back in these files"
        doing = f"Reversing {reverses}" if reverses else "Going back"
        lines = [f"{doing} would change {join_limited(_labels(plan.changes), MAX_NAMES)}."] if plan.changes else []
        doubtful = [row for row in rows if row.reason]
        lines += [f"{row.name} {row.reason}, so that change stays.\n{row.diff}".rstrip() for row in doubtful]
        choices = (_GO_BACK, _FORCE, _CANCEL) if has_doubts else (_GO_BACK, _CANCEL)
        limits = tuple(RestoreChoice(limit, "limit") for limit in plan.limits)
        answer = await self.ask(title, "\n".join([*plan.limits, *lines]), choices, (*rows, *limits))
        if answer is None or (answer.text or _GO_BACK) not in (_GO_BACK, _FORCE):
            return None
        default = [at for at, row in enumerate(rows) if answer.text == _FORCE or not row.reason]
        picked = set(default if answer.picked is None else answer.picked)
        plan.steps = _picked_steps(plan.steps, [row for at, row in enumerate(rows) if at in picked])
        return plan

    async def carry_out(self, plan: RewindPlan) -> RestoreReport:
        changes, lines = plan.changes, []
        failures = await restore(plan, self.checkpoints, self.paths)
        done = [step for step in changes if step.path not in failures]
        most = PREVIEWED_FILES if self.ask else MAX_NAMES
        restored = {step.label for step in done if step.wanted or step.git_folder}
        for verb, exists in (("Restored", True), ("Removed", False)):
            if names := _labels(step for step in done if (step.label in restored) == exists):
                lines.append(f"{verb} {join_limited(names, most)}.")
        # A folder with a file in the plan goes without saying.
        alone = read_folders(sorted(plan.folders.keys() - folders_above(str(step.path) for step in plan.steps)))
        if names := [f"{self.label(Path(path))}/" for path, now in alone.items() if now == plan.folders[path]]:
            lines.append(f"Took back the changes to {join_limited(names, most)}.")
        doubts = {step.doubt for step in plan.steps if step.doubt}
        lines += _doubt_lines("Left alone", plan.steps, most)
        if doubts and not self.ask:
            lines.append("With `all` at its end, as in `/rollback all`, the command takes those back too.")
        idle = (step for step in plan.steps if step.wanted == step.now != step.forced_content)
        if kept := _labels(step for step in idle if not step.doubt):
            lines.append(f"You kept {join_limited(kept, most)}.")
        is_complete = not (failures or plan.limits or OVERLAP in doubts or any(map(_is_stuck, plan.steps)))
        return RestoreReport([*lines, *dict.fromkeys(failures.values()), *plan.limits], is_complete)

    async def _plan(self, records: list[Record], only: Callable[[str], bool]) -> RewindPlan:
        try:
            return await asyncio.to_thread(plan_reversal, records, self.checkpoints.copies, self.label, only)
        except CheckpointMissing as error:
            outcome = "So the files cannot go back that far, and nothing was changed."
            raise TianshuError(f"{error} {outcome} `/rewind N conversation` needs none.") from None


def _choices(plan: RewindPlan) -> list[RestoreChoice]:
    """The doubtful come first. A file with both sure and doubtful changes has a row for each."""
    doubtful = {step.label: (step.forced(), step.doubt) for step in plan.steps if step.doubt}
    sure = {step.label: (step, "") for step in plan.changes}
    rows = []
    for at, (step, doubt) in enumerate((*doubtful.values(), *sure.values())):
        diff = _short_diff(step) if at < 4 * PREVIEWED_FILES else ""
        rows.append(RestoreChoice(step.label, "restore" if step.wanted or step.git_folder else "remove", doubt, diff))
    return rows


def _picked_steps(steps: list[FileRestore], picked: Collection[RestoreChoice]) -> list[FileRestore]:
    forced, sure = ({row.name for row in picked if bool(row.reason) == doubtful} for doubtful in (True, False))
    return [step.forced() if step.label in forced else step if step.label in sure else step.kept() for step in steps]


def _is_stuck(step: FileRestore) -> bool:
    """Whether a doubt holds back a change that was surely the agent's."""
    return bool(step.doubt) and step.wanted == step.now and not all(is_unsure for _, _, is_unsure in step.logged)


def _labels(steps: Iterable[FileRestore]) -> list[str]:
    return list(dict.fromkeys(step.label for step in steps))


def _doubt_lines(outcome: str, steps: list[FileRestore], most: int) -> list[str]:
    lines = []
    for doubt in dict.fromkeys(step.doubt for step in steps if step.doubt):
        names = _labels(step for step in steps if step.doubt == doubt)
        lines.append(f"{outcome}, as {'each' if names[1:] else 'it'} {doubt}: {join_limited(names, most)}.")
    return lines


def _short_diff(step: FileRestore) -> str:
    lines = lines_of(step.diff())
    rest = f"… and {pluralize(len(lines) - PREVIEWED_LINES, 'more line')}\n" if len(lines) > PREVIEWED_LINES else ""
    return "".join(lines[:PREVIEWED_LINES]) + rest
