"""Runs a session's subagents in batches, and applies their patches to the session's files."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from tianshu_tui.agent.gate import Call
from tianshu_tui.agent.session import BuildSubagent, Session
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.text import join_limited, pluralize
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.base.values import Value
from tianshu_tui.extensions.documents import Document
from tianshu_tui.protocol.entries import Delegated
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import ToolProgressed
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Interrupted, Output
from tianshu_tui.subagents.batch import Batch, BatchStopped, run_batch
from tianshu_tui.subagents.budget import BatchBudget
from tianshu_tui.subagents.definitions import kind_of, may_use, usable
from tianshu_tui.subagents.inputs import KINDS, DelegateInput, OrderInput, Policy
from tianshu_tui.subagents.order_run import OrderRun
from tianshu_tui.subagents.orders import FindingsResult, Order, OrderReport, TextResult
from tianshu_tui.subagents.patches import apply_patch_action, as_diff
from tianshu_tui.subagents.pool import SubagentPool
from tianshu_tui.subagents.quotes import with_quotes
from tianshu_tui.subagents.routing import ModelRouter
from tianshu_tui.subagents.search_model import SearchModel


class PatchResult(Value):
    ok: bool
    text: str  # For the model. It names a worktree that is kept.


class SubagentRunner:
    """Outside a turn, call `run` and `apply` within the parent's `checkpoints.turn`."""

    def __init__(
        self,
        parent: Session,
        build: BuildSubagent,
        definitions: Callable[[], Mapping[str, Document]],
        search_model: SearchModel,
    ) -> None:
        self.parent = parent
        self.services = parent.services
        self.pool = SubagentPool(parent, build)
        self.router = ModelRouter(parent.services, parent.requests, search_model)
        self._definitions = definitions
        self.active: dict[int, OrderRun] = {}
        entries = (record.entry for record in parent.stored.log.records.values())
        self._count = max((entry.number for entry in entries if isinstance(entry, Delegated)), default=0)

    async def run(self, orders: Sequence[Order], policy: Policy = "primary_decides") -> Batch:
        """Raises `TianshuError` for an unknown profile or model before anything starts, and `BatchStopped` on Esc."""
        return await self._run_queued(self._queue(orders), policy)

    def _queue(self, orders: Sequence[Order]) -> dict[int, OrderRun]:
        batch_budget, first = BatchBudget(self.parent.requests.budget), self._count + 1
        self.router.forget_records()
        runs = {
            number: OrderRun(self.pool, self.router, order, number, first, batch_budget)
            for number, order in enumerate(orders, first)
        }
        self._count += len(orders)
        return runs

    async def _run_queued(self, runs: dict[int, OrderRun], policy: Policy) -> Batch:
        self.active |= runs
        try:
            return await run_batch(list(runs.values()), policy)
        finally:
            for number in runs:
                del self.active[number]

    async def apply(self, report: OrderReport) -> PatchResult:
        """Applies a patch through the parent's hooks, policy and checkpoints. Raises `TurnStopped` on a cancel."""
        if (patch := report.patch) is None:
            return PatchResult(True, "")
        if patch.obstacle or not patch.edits:
            return PatchResult(not patch.obstacle, f"{patch.obstacle} {kept_work_note(report)}".strip())
        files = self.parent.files
        try:
            arguments = {"patch": await asyncio.to_thread(as_diff, files, patch)}
            action = apply_patch_action(files, patch)
        except ToolError as error:
            return PatchResult(False, f"{error} {kept_work_note(report)}")
        action = replace(action, title=f"{action.title} (from {report.name})")
        call = Call(f"patch-{os.urandom(4).hex()}", "apply_patch", arguments, action)
        result = await self.parent.pipeline.run_nested(call)
        if result.status != "ok":
            return PatchResult(False, f"{result.output} {kept_work_note(report)}")
        if patch.has_commits:
            return PatchResult(True, f"{result.output} Its commits are kept in {patch.worktree.path}")
        await defer_cancellation(self.pool.remove_worktree(patch.worktree))
        return PatchResult(True, result.output)

    async def report_kept_worktrees(self, reports: Sequence[OrderReport]) -> None:
        """Tells the user which worktrees still hold work. After a kill, the pool's clean-up does so instead."""
        left = [(report.name, report.patch.worktree) for report in reports if report.patch and kept_work_note(report)]
        for name, worktree in left:
            self.services.warn(f"{name}'s work is kept in {worktree.path}")
        for _, worktree in left:
            await asyncio.to_thread(worktree.release)

    def delegate(self, args: DelegateInput) -> Action:
        orders = [self._order(order) for order in args.orders]
        title = orders[0].objective if len(orders) == 1 else pluralize(len(orders), "order")

        async def run(context: CallContext) -> Output:
            with self.showing_progress(context.call_id):
                # Without a worktree a subagent writes to the project itself, which only a turn's checkpoints cover.
                may_write = any(order.kind == "patch_proposal" for order in orders)
                if args.background and (not may_write or await self.pool.head()):
                    return self._start_in_background(self._queue(orders), args.policy)
                try:
                    batch = await self.run(orders, args.policy)
                except BatchStopped as stop:
                    raise Interrupted(await self._output("Stopped by the user", stop.reports, {})) from None
                return await self._conclude(batch)

        return Action(title, Effects(), run)

    def _order(self, given: OrderInput) -> Order:
        if given.kind in KINDS:
            return Order(given.kind, given.objective, given.files)
        definitions = usable(self._definitions())
        if not (own := definitions.get(given.kind.lower())):
            raise ToolError(f"There is no kind {given.kind}. The kinds are: {', '.join([*KINDS, *definitions])}.")
        model, tools = self.router.model_named(own.model), partial(may_use, own)
        listing = "" if own.tools is None else f"\nYour only tools: {', '.join(filter(tools, self._tool_names))}."
        return Order(
            kind_of(own), given.objective, given.files, own.name, model, TextResult, own.body + listing, may_use=tools
        )

    @property
    def _tool_names(self) -> list[str]:
        return self.parent.pipeline.gate.toolbox.names

    @contextmanager
    def reporting_to(self, call_id: str) -> Iterator[None]:
        """Shows the progress of batches on that call's card."""
        self.pool.on_change = lambda: self.services.emit(ToolProgressed(call_id, self._progress()))
        try:
            yield
        finally:
            self.pool.on_change = lambda: None

    @contextmanager
    def showing_progress(self, call_id: str) -> Iterator[None]:
        """For a tool that runs batches. It also turns a stop into the call's error."""
        try:
            with self.reporting_to(call_id):
                yield
        except (TianshuError, TurnStopped) as error:
            raise ToolError(str(error)) from None

    def _start_in_background(self, runs: dict[int, OrderRun], policy: Policy) -> Output:
        name, batches = ", ".join(run.report.name for run in runs.values()), []

        async def work() -> None:
            try:
                batches.append(await self._run_queued(runs, policy))
            finally:
                if not batches:
                    await self.report_kept_worktrees([run.report for run in runs.values()])

        async def report() -> Output:
            if not batches:
                return Output("The user stopped it.")
            try:
                return await self._conclude(batches[0])
            except Interrupted as interrupted:
                raise TurnStopped("interrupted") from interrupted

        self.parent.wakeups.expect(name, work(), report, self.services.settings.workers.max_seconds)
        return Output(f"Started {name}. You are told when it ends, so go on, or end your turn.", "in the background")

    async def _conclude(self, batch: Batch) -> Output:
        """Applies the accepted patches."""
        applied: dict[str, PatchResult] = {}
        accepted = {report.name for report in batch.decision.accepted}
        try:
            for report in batch.reports:
                if report.name in accepted:
                    applied[report.name] = await self.apply(report)
        except (TurnStopped, asyncio.CancelledError):
            raise Interrupted(await self._output("Stopped by the user", batch.reports, applied)) from None
        headline, failed = batch.decision.headline, not batch.decision.succeeded
        if unapplied := sum(not outcome.ok for outcome in applied.values()):
            headline, failed = f"{headline}; {pluralize(unapplied, 'patch', 'patches')} not applied", True
        return await self._output(headline, batch.reports, applied, failed=failed)

    async def _output(
        self, headline: str, reports: Sequence[OrderReport], applied: dict[str, PatchResult], *, failed: bool = False
    ) -> Output:
        lines = [f"{headline}."]
        for report in reports:
            lines += await self._described(report)
            if outcome := applied.get(report.name):
                lines.append(outcome.text)
            elif report.written_in_place is None:
                lines.append(kept_work_note(report))
            else:
                names = join_limited(report.written_in_place) or "whatever its commands wrote"
                lines.append(f"{report.name} worked in place, so its changes stay, though not accepted: {names}")
                self.services.warn(f"{lines[-1]}. /rollback takes the turn's changes back.")
        await self.report_kept_worktrees(reports)
        return Output("\n".join(filter(None, lines)), headline, failed)

    async def _described(self, report: OrderReport) -> list[str]:
        if isinstance(result := report.result, TextResult):
            return [f"{report.name}:", result.text]
        if not isinstance(result, FindingsResult):
            return [f"{report.name}: {report.state}. {report.problem}", report.partial]
        head = f"{report.name}: {'success' if result.success else 'no success'}, confidence {result.confidence:g}"
        evidence = [f"Evidence: {'; '.join(result.evidence)}"] if result.evidence else []
        if evidence and report.order.kind == "code_search":
            may_read = self.services.permissions.reads_freely
            evidence = [
                "Evidence:",
                *await asyncio.to_thread(with_quotes, result.evidence, self.parent.files, may_read),
            ]
        return [head, *(f"- {finding}" for finding in result.findings), *evidence]

    def _progress(self) -> str:
        states = Counter(run.report.state for run in self.active.values())
        summary = ", ".join(f"{count} {state}" for state, count in states.items())
        return "\n".join([summary, *(run.line for run in self.active.values())])


def kept_work_note(report: OrderReport) -> str:
    """Says where a subagent's unapplied work is, or returns "" if it left none."""
    if report.patch and report.patch.worktree.path.exists():
        return f"Its work is not applied, and is kept in {report.patch.worktree.path}"
    return ""
