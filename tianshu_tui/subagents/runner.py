"""A session's subagents: runs batches of orders, and brings their patches home."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from tianshu_tui.agent.gate import Call
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.text import counted, listed
from tianshu_tui.base.threads import to_the_end
from tianshu_tui.base.values import Value
from tianshu_tui.engine.services import Services
from tianshu_tui.engine.session import Session
from tianshu_tui.protocol.entries import Delegated, ModelChosen
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import ToolProgressed
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Interrupted, Output
from tianshu_tui.subagents.allowance import Purse
from tianshu_tui.subagents.assignment import Assignment
from tianshu_tui.subagents.batch import Batch, BatchStopped, run_batch
from tianshu_tui.subagents.orders import Findings, Order, Report
from tianshu_tui.subagents.patches import applying, as_diff
from tianshu_tui.subagents.routing import Attempt, Records, Route, Scoreboard, route
from tianshu_tui.subagents.tool import DelegateInput, Kind, Policy
from tianshu_tui.subagents.worktree import Worktree
from tianshu_tui.workspace.git.running import GitError


class Applied(Value):
    ok: bool
    text: str  # For the model. It names a worktree that is kept.


class SubagentRunner:
    """Outside a turn, call `run` and `apply` within the parent's `checkpoints.turn`."""

    def __init__(self, parent: Session, services: Services) -> None:
        self.parent = parent
        self.services = services
        self.active: dict[int, Assignment] = {}
        self.places = asyncio.Semaphore(services.settings.workers.at_once)
        self.in_place = asyncio.Lock()
        self.asking = asyncio.Lock()  # One approval at a time, as its answer may cover the next.
        self.on_change: Callable[[], None] = lambda: None
        self._scoreboard = Scoreboard(services.paths.home)
        self._records: Records | None = None
        self._has_swept = False
        entries = (record.entry for record in parent.stored.log.records.values())
        self._count = max((entry.number for entry in entries if isinstance(entry, Delegated)), default=0)

    async def run(self, orders: Sequence[Order], policy: Policy = "primary_decides") -> Batch:
        """Raises `TianshuError` for an unknown profile or model before anything starts, and `BatchStopped` on Esc."""
        purse, first = Purse(self.parent.requests.budget), self._count + 1
        self._records = None
        assignments = {
            number: Assignment(self, order, number, first, purse) for number, order in enumerate(orders, first)
        }
        self._count += len(orders)
        self.active |= assignments
        try:
            return await run_batch(list(assignments.values()), policy)
        finally:
            for number in assignments:
                del self.active[number]

    async def apply(self, report: Report) -> Applied:
        """Through the parent's hooks, policy, approval and checkpoints. Raises `TurnStopped` if the user cancels."""
        if (patch := report.patch) is None:
            return Applied(True, "")
        if patch.obstacle or not patch.edits:
            return Applied(not patch.obstacle, f"{patch.obstacle} {kept(report)}".strip())
        files = self.parent.files
        try:
            arguments, action = {"patch": await asyncio.to_thread(as_diff, files, patch)}, applying(files, patch)
        except ToolError as error:
            return Applied(False, f"{error} {kept(report)}")
        call = Call(
            f"patch-{os.urandom(4).hex()}",
            "apply_patch",
            arguments,
            replace(action, title=f"{action.title} (from {report.name})"),
        )
        result = await self.parent.pipeline.run_within(call)
        if result.status != "ok":
            return Applied(False, f"{result.output} {kept(report)}")
        if patch.has_commits:
            return Applied(True, f"{result.output} Its commits are kept in {patch.worktree.path}")
        await to_the_end(self.remove(patch.worktree))
        return Applied(True, result.output)

    async def hand_over(self, reports: Sequence[Report]) -> None:
        """Names the worktrees that are left. Until then, a kill leaves that to the next sweep."""
        left = [(report.name, report.patch.worktree) for report in reports if report.patch and kept(report)]
        for name, worktree in left:
            self.services.warn(f"{name}'s work is kept in {worktree.path}")
        for _, worktree in left:
            await asyncio.to_thread(worktree.release)

    def delegate(self, args: DelegateInput) -> Action:
        orders = [Order(order.kind, order.objective, order.files) for order in args.orders]
        title = orders[0].objective if len(orders) == 1 else counted(len(orders), "order")

        async def run(context: CallContext) -> Output:
            with self.serving(context):
                return await self._delegate(orders, args.policy)

        return Action(title, Effects(), run)

    @contextmanager
    def serving(self, context: CallContext) -> Iterator[None]:
        """For a tool that runs batches: its card shows them live, and what stops one is the call's error."""
        self.on_change = lambda: context.emit(ToolProgressed(context.call_id, self._progress()))
        try:
            yield
        except (TianshuError, TurnStopped) as error:
            raise ToolError(str(error)) from None
        finally:
            self.on_change = lambda: None

    @property
    def records(self) -> Records:
        if self._records is None:
            self._records = {}
            try:
                self._records = self._scoreboard.read()
            except TianshuError as error:
                self.services.warn(str(error))
        return self._records

    def route(self, kind: Kind) -> Route:
        models, workers = self.services.models, self.services.settings.workers
        return route(kind, workers, self.records if workers.profiles else {}, lambda name: models.has_key(models[name]))

    def choose_model(self, order: Order) -> tuple[ModelChosen, str]:
        """With why."""
        own, profile = self.parent.requests.choice, self.services.settings.workers.profiles.get(order.model or "")
        found = Route(profile.name if profile else order.model, "asked for") if order.model else self.route(order.kind)
        choice = self.services.models.choose(found.model) if found.model else own
        return own if choice.model == own.model else choice, found.why

    async def score(self, model: str, kind: Kind, attempt: Attempt) -> None:
        if self.services.settings.workers.profiles:
            with suppress(TianshuError):  # Reading it has warned already.
                await asyncio.to_thread(self._scoreboard.add, model, kind, attempt)
                self._records = None

    async def sweep(self) -> None:
        """Once, clears up after a Tianshu that was killed."""
        if self._has_swept:
            return
        self._has_swept = True
        for worktree in await asyncio.to_thread(Worktree.abandoned, self.services.paths):
            if await worktree.holds_work():
                worktree.release()
                self.services.warn(f"An earlier subagent's work is kept in {worktree.path}")
            else:
                await self.remove(worktree)

    async def remove(self, worktree: Worktree) -> None:
        with suppress(GitError):  # Git never learnt of it.
            await worktree.remove()
        if worktree.path.exists():
            self.services.warn(f"Could not remove {worktree.path}. Delete it yourself.")

    async def _delegate(self, orders: Sequence[Order], policy: Policy) -> Output:
        applied: dict[str, Applied] = {}
        try:
            batch = await self.run(orders, policy)
        except BatchStopped as stop:
            raise Interrupted(await self._output("Stopped by the user", stop.reports, applied)) from None
        accepted = {report.name for report in batch.decision.accepted}
        try:
            for report in batch.reports:
                if report.name in accepted:
                    applied[report.name] = await self.apply(report)
        except (TurnStopped, asyncio.CancelledError):
            raise Interrupted(await self._output("Stopped by the user", batch.reports, applied)) from None
        headline, failed = batch.decision.headline, not batch.decision.succeeded
        if unapplied := sum(not outcome.ok for outcome in applied.values()):
            headline, failed = f"{headline}; {counted(unapplied, 'patch', 'patches')} not applied", True
        return await self._output(headline, batch.reports, applied, failed=failed)

    async def _output(
        self, headline: str, reports: Sequence[Report], applied: dict[str, Applied], *, failed: bool = False
    ) -> Output:
        lines = [f"{headline}."]
        for report in reports:
            lines += _described(report)
            if outcome := applied.get(report.name):
                lines.append(outcome.text)
            elif report.written_in_place is None:
                lines.append(kept(report))
            else:
                names = listed(report.written_in_place) or "whatever its commands wrote"
                lines.append(f"{report.name} worked in place, so its changes stay, though not accepted: {names}")
                self.services.warn(f"{lines[-1]}. /rollback takes the turn's changes back.")
        await self.hand_over(reports)
        return Output("\n".join(filter(None, lines)), headline, failed)

    def _progress(self) -> str:
        states = Counter(assignment.report.state for assignment in self.active.values())
        summary = ", ".join(f"{count} {state}" for state, count in states.items())
        return "\n".join([summary, *(assignment.line for assignment in self.active.values())])


def kept(report: Report) -> str:
    """Empty if it left nothing."""
    if report.patch and report.patch.worktree.path.exists():
        return f"Its work is not applied, and is kept in {report.patch.worktree.path}"
    return ""


def _described(report: Report) -> list[str]:
    if not isinstance(result := report.result, Findings):
        return [f"{report.name}: {report.state}. {report.problem}", report.partial]
    head = f"{report.name}: {'success' if result.success else 'no success'}, confidence {result.confidence:g}"
    evidence = f"Evidence: {'; '.join(result.evidence)}" if result.evidence else ""
    return [head, *(f"- {finding}" for finding in result.findings), evidence]
