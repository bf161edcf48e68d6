"""One order's way: its place in the queue, its model, its worktree, its subagent and its report."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.cancellation import cancel_once
from tianshu_tui.base.text import one_line
from tianshu_tui.base.threads import to_the_end
from tianshu_tui.config.paths import is_repository
from tianshu_tui.protocol.entries import Delegated, Notice, Reply
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.subagents.allowance import Purse
from tianshu_tui.subagents.orders import Malformed, Order, Report, parse_result
from tianshu_tui.subagents.routing import Attempt
from tianshu_tui.subagents.subagent import Subagent, subagents_of
from tianshu_tui.subagents.worktree import Worktree
from tianshu_tui.workspace.git.running import GitError, commit_named

if TYPE_CHECKING:
    from tianshu_tui.subagents.runner import SubagentRunner

_TITLE_CHARACTERS = 200


class Assignment:
    def __init__(self, crew: "SubagentRunner", order: Order, number: int, batch: int, purse: Purse) -> None:
        name = f"{order.role or order.kind}-{number}"
        choice, why = crew.choose_model(order)
        self.report = Report(order, name, "queued", choice.model)
        self.subagent = subagent = Subagent(crew.parent, crew.services, name)
        subagent.choice, subagent.purse, subagent.on_call = choice, purse, self._show
        subagent.stop_checks.append(self._check_result)
        self.doing = ""
        title = one_line(order.objective.lstrip()[:_TITLE_CHARACTERS].partition("\n")[0])
        self._entry = Delegated(number, name, order.kind, title, choice.model, why, "queued", batch=batch)
        self._crew = crew
        self._order = order
        self._worktree: Worktree | None = None
        self._task: asyncio.Task[Report] | None = None
        self._cancelled = ""  # Why.
        self._corrected = False
        self._began = 0.0

    @property
    def line(self) -> str:
        """For the card of the call."""
        state, session = self.report.state, self.subagent.session
        cost = self._crew.services.models.spent(session.ledger.cost if session else 0, self.report.model)
        doing = self.doing if state == "running" else ""
        return " · ".join([f"{self.report.name} {state}", self.report.model, cost, doing or self._entry.title])

    def cancel(self, why: str) -> None:
        self._cancelled = self._cancelled or why
        if self._task:
            cancel_once(self._task)

    async def carry_out(self) -> Report:
        self._log()
        self._task = task = asyncio.create_task(self._attempt())
        if self._cancelled:
            task.cancel()
        await asyncio.wait([task])
        stops_turn = task.cancelled() and not self._cancelled  # Esc, in its approval.
        if task.cancelled():
            self.report = replace(self.report, state="cancelled", problem=self._cancelled or "The user stopped it.")
        else:
            self.report = task.result()
        if self.report.state != "done":
            self.report = replace(self.report, partial=self.subagent.work.partial)
        await self._wind_up()
        if stops_turn:
            raise asyncio.CancelledError
        return self.report

    async def _attempt(self) -> Report:
        try:
            answer = await self._work()
            return replace(self.report, state="done", result=parse_result(self._order.result, answer))
        except TimeoutError:
            limit = self._crew.services.settings.workers.max_seconds
            return replace(
                self.report, state="timed out", problem=f"It reached the limit of {limit:g} s, workers.maxSeconds."
            )
        except Malformed as fault:
            problem = f"Its result is malformed: {fault}."
        except TurnStopped as stop:
            is_broke = stop.ending.outcome == "out_of_budget"
            return replace(self.report, state="failed", problem=str(stop), is_out_of_budget=is_broke)
        except (TianshuError, OSError) as error:
            problem = str(error)
        except Exception as error:
            problem = f"It crashed: {error!r}"
        return replace(self.report, state="failed", problem=problem)

    async def _work(self) -> str:
        crew, subagent, kind = self._crew, self.subagent, self._order.kind
        paths, is_planning = crew.services.paths, crew.services.permissions.mode is Mode.PLAN
        commit = "" if is_planning or kind not in ("patch_proposal", "verify") else await self._head()
        if kind == "patch_proposal" and not is_planning:
            subagent.loosest = Mode.BYPASS
        elif commit:
            subagent.loosest = Mode.ACCEPT_EDITS  # So that the sandbox keeps a verifier's commands in its worktree.
        async with AsyncExitStack() as stack:
            if subagent.loosest is not Mode.PLAN and not commit:
                await stack.enter_async_context(crew.in_place)
            await stack.enter_async_context(crew.places)
            stored = subagents_of(crew.parent, crew.services).create()
            stack.callback(stored.close)
            self._began, self._entry = time.monotonic(), replace(self._entry, session_id=stored.id)
            self.report = replace(self.report, state="running")
            self._log()
            if commit:
                await crew.sweep()
                self._worktree = Worktree(paths, f"{subagent.name}-{stored.id}", commit)
                await to_the_end(self._worktree.create())
                subagent.worktree = self._worktree.path
            launch = subagent.worktree and subagent.worktree / paths.launch.relative_to(paths.project)
            return await subagent.work_on(self._order.prompt(launch), stored)

    async def _head(self) -> str:
        """Empty where there can be no worktree."""
        project = self._crew.services.paths.project
        with suppress(GitError):
            return await commit_named(project, "HEAD") if is_repository(project) else ""
        return ""

    async def _check_result(self, reply: Reply) -> Notice | None:
        try:
            parse_result(self._order.result, reply.text)
        except Malformed as fault:
            if not self._corrected:
                self._corrected = True
                return Notice("turn", f"Your result is malformed: {fault}. Send only {self._order.result.SHAPE}")
        return None

    async def _wind_up(self) -> None:
        subagent, seconds = self.subagent, time.monotonic() - self._began if self._began else 0.0
        if self._worktree:
            has_patch = subagent.worktree and self._order.kind == "patch_proposal"
            if patch := await self._worktree.patch(subagent.work.written) if has_patch else None:
                self.report = replace(self.report, patch=patch)
            else:
                await self._crew.remove(self._worktree)
        elif subagent.loosest is not Mode.PLAN and subagent.work.has_changed:
            names = sorted(map(self._crew.parent.files.label, subagent.work.written))
            self.report = replace(self.report, written_in_place=tuple(names))
        self._entry = replace(self._entry, seconds=seconds)
        self._log()
        if subagent.session and subagent.session.ledger.charges and self.report.state != "cancelled":
            passed = subagent.work.bears_out(self._order, self.report.result)
            attempt = Attempt(passed, subagent.session.ledger.usage.cost_usd, round(seconds, 2))
            await self._crew.score(subagent.session.requests.choice.model, self._order.kind, attempt)

    def _log(self) -> None:
        report = self.report
        kept = f"Its worktree: {report.patch.worktree.path}" if report.patch and not report.succeeded else ""
        self._crew.parent.journal.record(
            replace(self._entry, state=report.state, detail=f"{report.problem} {kept}".strip())
        )
        self._crew.on_change()

    def _show(self, call: str) -> None:
        self.doing = one_line(call)
        self._crew.on_change()
