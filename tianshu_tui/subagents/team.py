"""The `team` tool: runs tasks in waves of subagents, merges their patches, and runs the checks after each."""

import asyncio
import os
from itertools import takewhile

from tianshu_tui.agent.gate import Call
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.text import join_limited, one_line, pluralize
from tianshu_tui.protocol.entries import CheckRan, TaskMoved, TeamPlanned, TeamStarted, TeamTask
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import Announced, ToolProgressed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Interrupted, Output
from tianshu_tui.subagents.batch import BatchStopped
from tianshu_tui.subagents.inputs import TaskInput, TeamInput
from tianshu_tui.subagents.orders import FindingsResult, Order, OrderReport
from tianshu_tui.subagents.runner import SubagentRunner, kept_work_note
from tianshu_tui.subagents.team_state import TeamState
from tianshu_tui.subagents.waves import check_plan, files_outside_task, is_worse, next_wave, verdict
from tianshu_tui.workspace.files.known_files import Files

_SUMMARY_CHARACTERS = 600
_RESUME = "Once the cause is dealt with, call team without tasks: it checks again, and retries what is not done."


def team(runner: SubagentRunner, args: TeamInput) -> Action:
    tasks = tuple(_task(runner.parent.files, task) for task in args.tasks)
    check_plan(tasks)

    async def run(context: CallContext) -> Output:
        if runner.services.permissions.mode is Mode.PLAN:
            raise ToolError("A team changes files, which plan mode does not allow. Submit the plan first.")
        with runner.showing_progress(context.call_id):
            return await _Team(runner, context).carry_out(tasks)

    return Action(pluralize(len(tasks), "task") if tasks else "its unfinished tasks", Effects(), run)


def _task(files: Files, given: TaskInput) -> TeamTask:
    names = []
    for name in given.files:
        if "*" in name or not name.strip() or not (path := files.resolve(name)).is_relative_to(files.paths.project):
            raise ToolError(f"{given.id} lists {name!r}. Name files or folders in the project, without wildcards.")
        names.append(path.relative_to(files.paths.project).as_posix())
    after = tuple(map(str, given.after or ()))
    return TeamTask(str(given.id), given.objective, tuple(names), after, given.profile or "")


class _Team:
    def __init__(self, runner: SubagentRunner, context: CallContext) -> None:
        self._runner = runner
        self._session = runner.parent
        self._context = context
        self._state = TeamState(runner.parent.stored.log)
        self._check: CheckRan | None = None  # The latest.
        self._failure = ""  # The latest check's output, if it failed.

    async def carry_out(self, plan: tuple[TeamTask, ...]) -> Output:
        team_state = self._state
        if not plan and team_state.is_finished:
            raise ToolError("There is no unfinished team to resume. Give tasks.")
        for task in plan or team_state.tasks:
            self._check_model(task)
        if plan:
            self._record(TeamPlanned(plan))
        try:
            await self._run_waves()
        except (TurnStopped, asyncio.CancelledError):
            raise Interrupted(Output(f"Stopped by the user. {team_state.report()}", team_state.headline)) from None
        checked = f"In the project, after merging: {verdict(self._check)}" if self._check else verdict(None)
        if team_state.is_finished:
            return Output(f"{team_state.report()}\n{checked}", team_state.headline)
        parts = [team_state.report(), checked, self._failure, _RESUME]
        return Output("\n".join(filter(None, parts)), team_state.headline, failed=True)

    def _check_model(self, task: TeamTask) -> None:
        if task.profile:
            self._runner.services.settings.workers.require_profile(task.profile, task.id)
        self._runner.router.choose_model(Order("patch_proposal", task.text, model=task.profile))

    async def _run_waves(self) -> None:
        team_state = self._state
        self._record(*(TaskMoved(task.id, "waiting") for task in team_state.having("failed")))
        self._check = team_state.start.baseline if team_state.start else None
        await self._verify()
        while wave := next_wave(team_state.having("waiting"), {task.id for task in team_state.having("done")}):
            self._context.emit(Announced(f"{team_state.headline}. Next wave: {', '.join(task.id for task in wave)}."))
            await self._run_wave(wave)
            if team_state.having("merged"):
                await self._verify()

    async def _run_wave(self, wave: list[TeamTask]) -> None:
        reports: tuple[OrderReport, ...] = ()
        try:
            reports = (await self._runner.run([self._order(task) for task in wave])).reports
            for task, report in zip(wave, reports, strict=True):
                self._record(await self._merge(task, report))
        except BatchStopped as stop:
            reports = stop.reports
            raise
        finally:
            for task, report in zip(wave, reports, strict=False):
                if self._state.moves[task.id].state == "waiting" and (where := kept_work_note(report)):
                    self._record(TaskMoved(task.id, "waiting", where))
            await self._runner.report_kept_worktrees(reports)

    def _order(self, task: TeamTask) -> Order:
        files = self._session.files
        lines = [task.text, "Change only the files listed: others are at work on the rest."]
        lines += [f"Already done, by {name}: {self._state.moves[name].summary}" for name in task.after]
        labels = tuple(files.label(files.paths.project / name) for name in task.files)
        return Order(
            "patch_proposal",
            "\n".join(lines),
            labels,
            task.id,
            task.profile or None,
            title=f"{task.id}: {task.text}",
        )

    async def _merge(self, task: TeamTask, report: OrderReport) -> TaskMoved:
        findings = report.result.findings if isinstance(report.result, FindingsResult) else ()
        summary = one_line(" ".join(findings))[:_SUMMARY_CHARACTERS]
        if not report.succeeded:
            problem = report.problem or f"It gave up: {summary}"
        elif report.patch and (outside := files_outside_task(task, (edit.name for edit in report.patch.edits))):
            problem = f"It changed {pluralize(len(outside), 'file')} outside its own: {', '.join(outside[:10])}."
        elif (applied := await self._runner.apply(report)).ok:
            names = join_limited([edit.name for edit in report.patch.edits]) if report.patch else ""
            return TaskMoved(task.id, "merged", f"Merged into the project: {names}." if names else "", summary)
        else:
            return TaskMoved(task.id, "failed", applied.text)
        return TaskMoved(task.id, "failed", f"{problem} {kept_work_note(report)}".strip())

    async def _verify(self) -> None:
        """It is unknown which patch of a wave broke a check, so all of them are marked as failing."""
        self._context.emit(ToolProgressed(self._context.call_id, "checking"))
        team_state, before = self._state, self._check
        self._check = now = await self._run_checks()
        if team_state.start is None:
            self._record(TeamStarted(now))
            return
        if now and not is_worse(now, team_state.start.baseline):
            for task in team_state.having("failing"):
                self._record(TaskMoved(task.id, "done", "Merged into the project.", team_state.moves[task.id].summary))
        for task in team_state.having("merged"):
            merged, summary = team_state.moves[task.id].detail, team_state.moves[task.id].summary
            if now and is_worse(now, before):
                self._record(TaskMoved(task.id, "failing", f"{merged} After its wave: {verdict(now)}".strip(), summary))
            else:
                self._record(TaskMoved(task.id, "done", merged, summary))

    async def _run_checks(self) -> CheckRan | None:
        """Returns None if the project has no checks, or they are not allowed to run."""
        pipeline, log = self._session.pipeline, self._session.stored.log
        try:
            action = pipeline.gate.toolbox.plan("run_tests", {})
        except ToolError:
            return None
        since = log.head
        result = await pipeline.run_nested(Call(f"check-{os.urandom(4).hex()}", "run_tests", {}, action))
        self._failure = "" if result.status == "ok" else result.output
        logged = takewhile(lambda record: record.id > since, reversed(log.records.values()))
        return next((record.entry for record in logged if isinstance(record.entry, CheckRan)), None)

    def _record(self, *entries: TeamPlanned | TeamStarted | TaskMoved) -> None:
        self._session.journal.record(*entries)
        for entry in entries:
            self._state.apply(entry)
