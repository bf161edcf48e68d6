"""A subagent is a session of its own, stored inside its parent's and paid for by it. Only its answer comes back."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from tianshu_tui.agent.budget import Budget
from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.observers import FinalReplyCheck
from tianshu_tui.agent.services import Services, UserDialogs
from tianshu_tui.agent.session import ParentSession, Session
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.text import shorten_line
from tianshu_tui.config.programs import distrust_folders
from tianshu_tui.presentation.calls import call_words
from tianshu_tui.protocol.entries import FileWritten, ModelChosen, Notice, PermissionDecided, Reply, Spent, ToolResult
from tianshu_tui.protocol.events import Announced, ApprovalRequested, Event, RetryScheduled, TypingMode
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve, Prompt
from tianshu_tui.protocol.tools import Command, Effects
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.store import SessionStore, StoredSession
from tianshu_tui.subagents.activity import SubagentActivity
from tianshu_tui.subagents.budget import BatchBudget, SubagentBudget
from tianshu_tui.subagents.permissions import READ_ONLY, GrantedMeanwhile, SubagentPermissions
from tianshu_tui.subagents.pool import SubagentPool
from tianshu_tui.subagents.worktree import SubagentWorktree
from tianshu_tui.workspace.dependencies import worktree_variables
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.sandbox.grants import Grants

# Every subagent's history starts with this, so that a provider caches the shared start only once.
_OPENING = Notice(
    "subagent",
    (
        "You are a subagent with one order. No user reads your messages, and only your last one is passed on, "
        "so the order's form of answer replaces the one above."
    ),
)


def subagent_store(parent: Session) -> SessionStore:
    return SessionStore(parent.stored.extras / "subagents", parent.services.warn)


@dataclass
class Subagent:
    """It starts from the parent's frozen prefix, with none of its history. By default it can only read."""

    pool: SubagentPool
    name: str
    choice: ModelChosen
    loosest: Mode = Mode.PLAN
    worktree: SubagentWorktree | None = None
    batch_budget: BatchBudget | None = None  # With one, the `workers` settings limit its steps, cost and time.
    check_answer: FinalReplyCheck | None = None
    on_call: Callable[[str], None] | None = None
    may_use: Callable[[str], bool] = lambda _tool: True

    def __post_init__(self) -> None:
        self.activity = SubagentActivity()
        self.session: Session | None = None
        self._parent, self._services = self.pool.parent, self.pool.services
        self._show_call = self.on_call or (lambda call: self._services.emit(Announced(f"{self.name}: {call}")))
        self._dialogs = _SubagentDialogs(self._services.dialogs, self.name, self.pool.approval_lock)

    async def work_on(self, order: str, stored: StoredSession | None = None) -> str:
        """Raises `TurnStopped` if it could not finish, and `TimeoutError` if its time is up."""
        stored = stored or subagent_store(self._parent).create()
        async with AsyncExitStack() as stack:
            stack.callback(stored.close)
            services = self._own_services(stored, stack)
            services.inbox.put(Prompt(order, verbatim_from=0))
            checkpoints = partial(_ParentCheckpoints, self._parent.checkpoints, self.worktree is None)
            parent = ParentSession(self._parent, self._make_budget, checkpoints)
            session = self.session = self.pool.build(stored, services, self.choice, parent)
            session.journal.record(_OPENING, *([Notice("mode", READ_ONLY)] if self.loosest is Mode.PLAN else []))
            session.observers.prompt_checks.append(self._check_goal_cost)
            if self.check_answer:
                session.observers.stop_checks.append(self.check_answer)
            if self.batch_budget:
                stack.callback(self.batch_budget.release, session.requests.budget)
            async with asyncio.timeout(services.settings.workers.max_seconds if self.batch_budget else None) as clock:
                self._dialogs.clock = clock
                try:
                    ending = await session.take_turn()
                finally:
                    self._dialogs.clock = None
                if ending.outcome == "interrupted":
                    raise asyncio.CancelledError  # The turn caught the cancellation in order to close its log.
        if ending.outcome != "done":
            raise TurnStopped(ending.outcome, ending.reason)
        return self.activity.answer

    def _make_budget(self, ledger: Ledger) -> Budget:
        if self.batch_budget:
            return SubagentBudget(self.batch_budget, ledger, self._services.settings.workers)
        return self._parent.requests.budget

    async def _check_goal_cost(self, *_: object) -> list[Notice]:
        """The parent checks its goal's cost only between its own requests, and a whole team can run between two."""
        progress = self._parent.goals.view.progress
        if progress.active and progress.cost_usd >= self._services.settings.goal.max_usd:
            raise TurnStopped("unfinished", "The goal reached its limit, goal.maxUsd.")
        return []

    def _own_services(self, stored: StoredSession, stack: AsyncExitStack) -> Services:
        parent, paths, dialogs = self._services, self._services.paths, self._dialogs
        permissions = dialogs.permissions = SubagentPermissions.under(
            parent.permissions, self.loosest, dialogs.approve, stored.artifacts, self.worktree, self.may_use
        )
        variables = {}
        if self.worktree:
            variables = worktree_variables(paths.project, self.worktree.path, os.environ)
            distrust_folders([self.worktree.path])
            launch = self.worktree.path / paths.launch.relative_to(paths.project)
            launch.mkdir(parents=True, exist_ok=True)
            sandbox = permissions.sandbox = Sandbox(lambda: permissions.boundary, Grants(paths, dialogs), parent.masker)
            sandbox.uncovered = self.worktree.shared_git_state
            stack.push_async_callback(sandbox.aclose)
            paths = replace(paths, launch=launch, project=self.worktree.path)
        shell, models = parent.shell.sibling(paths, permissions.sandbox, variables), parent.models.sibling()
        stack.push_async_callback(shell.aclose)
        return Services(
            paths, parent.settings, self._relay, dialogs, Inbox(), models, permissions, shell, parent.masker
        )

    def _relay(self, event: Event) -> None:
        self.activity.apply(event)
        record = self._parent.journal.record
        match event:
            case Reply() | Spent():
                record(Spent(self.name, event.model, event.usage))
                if self.batch_budget and self.session:
                    self.batch_budget.release(self.session.requests.budget)
            case ToolResult():
                verb, subject = call_words(event.tool, event.title, event.status)
                self._show_call(f"{verb} {shorten_line(subject, 100)}")
            case FileWritten() if not self.worktree:
                record(event)
            case PermissionDecided(allowed=False):
                record(replace(event, title=f"{event.title} (for {self.name})"))
            case Announced():
                self._services.emit(replace(event, text=f"{self.name}: {event.text}"))
            case RetryScheduled():
                self._show_call(f"trying again: {event.reason}")


class _SubagentDialogs:
    """Puts the subagent's name on each question, and stops its clock while the user answers."""

    def __init__(self, dialogs: UserDialogs, name: str, approval_lock: asyncio.Lock) -> None:
        self.clock: asyncio.Timeout | None = None
        self.permissions: SubagentPermissions | None = None
        self._asking = 0
        self._dialogs = dialogs
        self._approval_lock = approval_lock
        self._name = name
        self._seconds_left: float | None = None

    async def ask(
        self, question: str, choices: Sequence[str] = (), *, default: str = "", typed: TypingMode = "never"
    ) -> str | None:
        with self._waiting():
            return await self._dialogs.ask(f"For {self._name}: {question}", choices, default=default, typed=typed)

    async def ask_about_plan(self, plan: str, choices: Sequence[str]) -> tuple[str | None, str]:
        with self._waiting():
            return await self._dialogs.ask_about_plan(plan, choices)

    async def approve(self, request: ApprovalRequested) -> Approve:
        request_id, reason = f"{self._name}/{request.request_id}", f"For {self._name}: {request.reason}"
        with self._waiting():
            async with self._approval_lock:
                if self.permissions and self.permissions.granted != self.permissions.parent.granted:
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


class _ParentCheckpoints(Checkpoints):
    """Changes to the parent's files go into the parent's checkpoints. A worktree needs none, as it is confined."""

    def __init__(self, parent: Checkpoints, in_place: bool, *own: Any) -> None:
        super().__init__(*own)
        self._parent = parent
        self._in_place = in_place

    def turn(self, *, may_change: bool) -> Any:
        return nullcontext()

    async def risk(self, command: Command) -> str:
        return await self._parent.risk(command) if self._in_place else ""

    async def accept_risk(self, command: Command) -> None:
        await self._parent.accept_risk(command)

    def around(self, effects: Effects) -> AbstractAsyncContextManager[object]:
        return self._parent.around(effects) if self._in_place or effects.mcp_server else nullcontext()
