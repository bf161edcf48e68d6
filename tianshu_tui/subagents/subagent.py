"""A subagent is a session of its own, kept inside its parent's and paid for by it. Only its answer comes back."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.observers import StopCheck
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.config.programs import distrust
from tianshu_tui.engine.dialogs import Approver
from tianshu_tui.engine.services import Services
from tianshu_tui.engine.session import Session
from tianshu_tui.protocol.entries import FileWritten, ModelChosen, Notice, PermissionDecided, Reply, Spent, ToolResult
from tianshu_tui.protocol.events import Announced, ApprovalRequested, Event, RetryScheduled, Typed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve, Prompt
from tianshu_tui.protocol.tools import Effects
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.session.store import SessionStore, StoredSession
from tianshu_tui.subagents.allowance import Allowance, Purse
from tianshu_tui.subagents.rights import GrantedMeanwhile, Rights
from tianshu_tui.subagents.work import Work
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.sandbox.grants import Grants

# Every subagent's prompt parts from its parent's at this one point, which a provider then has to store only once.
_OPENING = Notice("subagent", "You are a subagent with one order.")


def subagents_of(parent: Session, services: Services) -> SessionStore:
    return SessionStore(parent.stored.extras / "subagents", services.warn)


class Subagent:
    """It starts from the parent's frozen prefix and nothing else. As it is made, it can only read."""

    def __init__(self, parent: Session, services: Services, name: str) -> None:
        self.name = name
        self.choice: ModelChosen = parent.requests.choice
        self.loosest = Mode.PLAN
        self.worktree: Path | None = None
        self.purse: Purse | None = None  # With one, it has the limits of a work order.
        self.stop_checks: list[StopCheck] = []
        self.work = Work()
        self.session: Session | None = None
        self.on_call: Callable[[str], None] = lambda call: services.emit(Announced(f"{name}: {call}"))
        self._parent = parent
        self._services = services
        self._dialogs = _Labelled(services.dialogs, name, parent.crew.asking)

    async def work_on(self, order: str, stored: StoredSession | None = None) -> str:
        """Raises `TurnStopped` if it could not finish, and `TimeoutError` if an order's time is up."""
        services = self._services
        stored = stored or subagents_of(self._parent, services).create()
        async with AsyncExitStack() as stack:
            stack.callback(stored.close)
            own = self._own_services(stored, stack)
            own.inbox.put(Prompt(order, verbatim_from=0))
            checkpoints = partial(_Borrowed, self._parent.checkpoints, self.worktree is None)
            session = self.session = Session(stored, own, self.choice, self._parent, checkpoints)
            session.journal.record(_OPENING)
            session.prompt_checks.append(self._mind_the_goal)
            session.stop_checks += self.stop_checks
            if self.purse:
                session.requests.budget = Allowance(self.purse, session.ledger, services.settings.workers)
                stack.callback(self.purse.release, session.requests.budget)
            async with asyncio.timeout(services.settings.workers.max_seconds if self.purse else None) as clock:
                self._dialogs.clock = clock
                try:
                    ending = await session.take_turn()
                finally:
                    self._dialogs.clock = None
                if ending.outcome == "interrupted":
                    raise asyncio.CancelledError  # The turn took it in, to close its log.
        if ending.outcome != "done":
            raise TurnStopped(ending.outcome, ending.reason)
        return self.work.answer

    async def _mind_the_goal(self, *_: object) -> list[Notice]:
        """The parent looks at its goal's cost only between its own requests, and a whole team fits between two."""
        progress = self._parent.course.view.progress
        if progress.active and progress.cost_usd >= self._services.settings.goal.max_usd:
            raise TurnStopped("unfinished", "The goal reached its limit, goal.maxUsd.")
        return []

    def _own_services(self, stored: StoredSession, stack: AsyncExitStack) -> Services:
        services, paths = self._services, self._services.paths
        rights = self._dialogs.rights = Rights.under(
            services.permissions, self.loosest, self._dialogs.approve, stored.artifacts, self.worktree
        )
        own = replace(services, emit=self._relay, dialogs=self._dialogs, inbox=Inbox(), permissions=rights)
        own.models = services.models.sibling()
        if self.worktree:
            distrust([self.worktree])
            twin = self.worktree / paths.launch.relative_to(paths.project)
            twin.mkdir(parents=True, exist_ok=True)
            own.paths = replace(paths, launch=twin, project=self.worktree)
            own.sandbox = rights.sandbox = Sandbox(lambda: rights.boundary, Grants(paths, own.dialogs), own.masker)
            stack.push_async_callback(own.sandbox.aclose)
        own.shell = services.shell.sibling((own.paths, own.sandbox) if self.worktree else None)
        stack.push_async_callback(own.shell.aclose)
        return own

    def _relay(self, event: Event) -> None:
        self.work.apply(event)
        record = self._parent.journal.record
        match event:
            case Reply() | Spent():
                record(Spent(self.name, event.model, event.usage))
                if self.purse and self.session:
                    self.purse.release(self.session.requests.budget)
            case ToolResult():
                self.on_call(self.work.calls[-1])
            case FileWritten() if not self.worktree:
                record(event)
            case PermissionDecided(allowed=False):
                record(replace(event, title=f"{event.title} (for {self.name})"))
            case Announced():
                self._services.emit(replace(event, text=f"{self.name}: {event.text}"))
            case RetryScheduled():
                self.on_call(f"trying again: {event.reason}")


class _Labelled:
    """Says who is asking. The time that the user takes is not the subagent's."""

    def __init__(self, dialogs: Approver, name: str, floor: asyncio.Lock) -> None:
        self.clock: asyncio.Timeout | None = None
        self.rights: Rights | None = None
        self._asking = 0
        self._dialogs = dialogs
        self._floor = floor
        self._name = name
        self._seconds_left: float | None = None

    async def ask(
        self, question: str, choices: Sequence[str] = (), *, default: str = "", typed: Typed = "never"
    ) -> str | None:
        with self._waiting():
            return await self._dialogs.ask(f"For {self._name}: {question}", choices, default=default, typed=typed)

    async def approve(self, request: ApprovalRequested) -> Approve:
        request_id, reason = f"{self._name}/{request.request_id}", f"For {self._name}: {request.reason}"
        with self._waiting():
            async with self._floor:
                if self.rights and self.rights.granted != self.rights.parent.granted:
                    raise GrantedMeanwhile
                return await self._dialogs.approve(replace(request, request_id=request_id, reason=reason))

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        now, clock = asyncio.get_running_loop().time, self.clock
        if clock and not clock.expired() and (deadline := clock.when()):
            self._seconds_left = deadline - now()
            clock.reschedule(None)
        self._asking += 1
        try:
            yield
        finally:
            self._asking -= 1
            if self.clock and not self.clock.expired() and not self._asking and self._seconds_left is not None:
                self.clock.reschedule(now() + self._seconds_left)


class _Borrowed(Checkpoints):
    """What changes the parent's files goes into the parent's checkpoints. A worktree needs none."""

    def __init__(self, lender: Checkpoints, in_place: bool, *own: Any) -> None:
        super().__init__(*own)
        self._lender = lender
        self._in_place = in_place

    def turn(self, *, may_change: bool) -> Any:
        return nullcontext()

    def around(self, effects: Effects) -> AbstractAsyncContextManager[None]:
        return self._lender.around(effects) if self._in_place or effects.mcp_server else nullcontext()
