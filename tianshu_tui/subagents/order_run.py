"""Runs one order: waits for a slot, makes a worktree if it needs one, runs a subagent, and writes the report."""

import asyncio
import time
from contextlib import AsyncExitStack

from msgspec.structs import replace

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.cancellation import cancel_once
from tianshu_tui.base.text import one_line, shorten_line
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.protocol.entries import Delegated, Notice, Reply
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.subagents.budget import BatchBudget
from tianshu_tui.subagents.orders import MalformedResult, Order, OrderReport, parse_result
from tianshu_tui.subagents.pool import SubagentPool
from tianshu_tui.subagents.routing import Attempt, ModelRouter
from tianshu_tui.subagents.subagent import Subagent, subagent_store
from tianshu_tui.subagents.worktree import SubagentWorktree

_TITLE_CHARACTERS = 200
_ROW_TITLE_CHARACTERS = 40


class OrderRun:
    def __init__(
        self, pool: SubagentPool, router: ModelRouter, order: Order, number: int, batch: int, budget: BatchBudget
    ) -> None:
        name = f"{order.role or order.kind}-{number}"
        choice, why = router.choose_model(order)
        self.report = OrderReport(order, name, "queued", choice.model)
        self.doing = ""
        title = one_line((order.title or order.objective).lstrip()[:_TITLE_CHARACTERS].partition("\n")[0])
        self._entry = Delegated(number, name, order.kind, title, choice.model, why, "queued", batch=batch)
        self._pool, self._router, self._choice, self._budget = pool, router, choice, budget
        self._subagent: Subagent | None = None
        self._order = order
        self._worktree: SubagentWorktree | None = None
        self._task: asyncio.Task[OrderReport] | None = None
        self._cancelled = ""  # The reason, once it is cancelled.
        self._corrected = False
        self._began = 0.0

    @property
    def line(self) -> str:
        """Its row in the tool call's card."""
        state, session = self.report.state, self._subagent and self._subagent.session
        cost = self._pool.services.models.spent(session.ledger.cost if session else 0, self.report.model)
        now = self.doing if state == "running" and self.doing else state
        return " · ".join(
            [f"{self._entry.number}. {shorten_line(self._entry.title, _ROW_TITLE_CHARACTERS)}", now, cost]
        )

    def cancel(self, why: str) -> None:
        self._cancelled = self._cancelled or why
        if self._task:
            cancel_once(self._task)

    async def carry_out(self) -> OrderReport:
        """Always gives a report. Raises `CancelledError` only if the user asked it to stop everything."""
        self._log()
        self._task = task = asyncio.create_task(self._attempt())
        if self._cancelled:
            task.cancel()
        await asyncio.wait([task])
        stops_turn = task.cancelled() and not self._cancelled  # The user pressed Esc in its approval.
        if task.cancelled():
            self.report = replace(self.report, state="cancelled", problem=self._cancelled or "The user stopped it.")
        else:
            self.report = task.result()
        if self._subagent and self.report.state != "done":
            self.report = replace(self.report, partial=self._subagent.activity.partial)
        await self._finish()
        if stops_turn:
            raise asyncio.CancelledError
        return self.report

    async def _attempt(self) -> OrderReport:
        try:
            answer = await self._work()
            return replace(self.report, state="done", result=parse_result(self._order.result, answer))
        except TimeoutError:
            limit = self._pool.services.settings.workers.max_seconds
            problem = f"It reached the limit of {limit:g} s, workers.maxSeconds."
            return replace(self.report, state="timed out", problem=problem)
        except MalformedResult as fault:
            problem = f"Its result is malformed: {fault}."
        except TurnStopped as stop:
            is_out_of_budget = stop.ending.outcome == "out_of_budget"
            return replace(self.report, state="failed", problem=str(stop), is_out_of_budget=is_out_of_budget)
        except (TianshuError, OSError) as error:
            problem = str(error)
        except Exception as error:
            problem = f"It crashed: {error!r}"
        return replace(self.report, state="failed", problem=problem)

    async def _work(self) -> str:
        pool, kind, name = self._pool, self._order.kind, self.report.name
        paths, is_planning = pool.services.paths, pool.services.permissions.mode is Mode.PLAN
        commit = "" if is_planning or kind not in ("patch_proposal", "verify") else await pool.head()
        # A verifier gets acceptEdits, so that the sandbox keeps its commands in its worktree.
        loosest = (
            Mode.BYPASS if kind == "patch_proposal" and not is_planning else Mode.ACCEPT_EDITS if commit else Mode.PLAN
        )
        async with AsyncExitStack() as stack:
            if loosest is not Mode.PLAN and not commit:
                await stack.enter_async_context(pool.in_place_lock)
            await stack.enter_async_context(pool.slots)
            stored = subagent_store(pool.parent).create()
            stack.callback(stored.close)
            self._began, self._entry = time.monotonic(), replace(self._entry, session_id=stored.id)
            self.report = replace(self.report, state="running")
            self._log()
            if commit:
                await pool.clean_up()
                self._worktree = SubagentWorktree(paths, f"{name}-{stored.id}", commit)
                await defer_cancellation(self._worktree.create())
            self._subagent = Subagent(
                pool,
                name,
                self._choice,
                loosest=loosest,
                worktree=self._worktree,
                batch_budget=self._budget,
                check_answer=self._check_result,
                on_call=self._show,
                may_use=self._order.may_use,
            )
            launch = self._worktree.path / paths.launch.relative_to(paths.project) if self._worktree else None
            return await self._subagent.work_on(self._order.prompt(launch, may_change=loosest is not Mode.PLAN), stored)

    async def _check_result(self, reply: Reply) -> Notice | None:
        try:
            parse_result(self._order.result, reply.text)
        except MalformedResult as fault:
            if not self._corrected:
                self._corrected = True
                shape = self._order.result.SHAPE or "a shorter report."
                return Notice("turn", f"Your result is malformed: {fault}. Send only {shape}")
        return None

    async def _finish(self) -> None:
        subagent, seconds = self._subagent, time.monotonic() - self._began if self._began else 0.0
        if self._worktree:
            patch = None
            if subagent and self._order.kind == "patch_proposal":
                patch = await self._worktree.patch(subagent.activity.written)
            if patch:
                self.report = replace(self.report, patch=patch)
            else:
                await self._pool.remove_worktree(self._worktree)
        elif subagent and subagent.loosest is not Mode.PLAN and subagent.activity.has_changed:
            names = sorted(map(self._pool.parent.files.label, subagent.activity.written))
            self.report = replace(self.report, written_in_place=tuple(names))
        self._entry = replace(self._entry, seconds=seconds)
        self._log()
        if subagent and (session := subagent.session) and session.ledger.charges and self.report.state != "cancelled":
            passed = subagent.activity.counts_as_pass(self._order, self.report.result)
            attempt = Attempt(passed, session.ledger.usage.cost_usd, round(seconds, 2))
            await self._router.score(session.requests.choice.model, self._order.kind, attempt)

    def _log(self) -> None:
        report = self.report
        kept = f"Its worktree: {report.patch.worktree.path}" if report.patch and not report.succeeded else ""
        detail = f"{report.problem} {kept}".strip()
        self._pool.parent.journal.record(replace(self._entry, state=report.state, detail=detail))
        self._pool.on_change()

    def _show(self, call: str) -> None:
        self.doing = one_line(call)
        self._pool.on_change()
