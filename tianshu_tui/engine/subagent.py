"""A subagent is a session of its own, kept inside its parent's and paid for by it. Only its answer comes back."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.engine.session import Services, Session
from tianshu_tui.protocol.entries import Reply, Spent, ToolResult
from tianshu_tui.protocol.events import Announced, ApprovalRequested, Event, RetryScheduled
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve, Prompt
from tianshu_tui.session.store import SessionStore

TITLE_CHARACTERS = 100


class Subagent:
    """It starts from the parent's frozen prefix and nothing else, and runs in plan mode whatever the parent's."""

    def __init__(self, parent: Session, services: Services, purpose: str) -> None:
        self._parent = parent
        self._services = services
        self._purpose = purpose
        self._answer = ""

    async def work_on(self, order: str) -> str:
        """Raises `TurnStopped` if it could not finish."""
        services = self._services
        stored = SessionStore(self._parent.stored.extras / "subagents", services.warn).create()
        own = replace(
            services,
            emit=self._relay,
            inbox=Inbox(),
            permissions=self._permissions(stored.artifacts),
            shell=services.shell.sibling(),
        )
        try:
            own.inbox.put(Prompt(order, verbatim_from=0))
            ending = await Session(stored, own, self._parent.requests.choice, self._parent).take_turn()
        finally:
            await own.shell.aclose()
            stored.close()
        if ending.outcome == "interrupted":
            raise asyncio.CancelledError  # The turn took it in, to close its log.
        if ending.outcome != "done":
            raise TurnStopped(ending.outcome, ending.reason)
        return self._answer

    def _permissions(self, artifacts: Path) -> Permissions:
        parents = self._services.permissions

        async def approve(request: ApprovalRequested) -> Approve:
            assert parents.approver
            return await parents.approver(replace(request, reason=f"For the {self._purpose}: {request.reason}"))

        boundary = replace(parents.boundary, readable=(*parents.boundary.readable, artifacts))
        return replace(parents, mode=Mode.PLAN, boundary=boundary, approver=approve if parents.approver else None)

    def _relay(self, event: Event) -> None:
        match event:
            case Reply() | Spent():
                self._answer = event.text if isinstance(event, Reply) else self._answer
                self._parent.journal.record(Spent(self._purpose, event.model, event.usage))
            case ToolResult():
                title = " ".join(event.title[:TITLE_CHARACTERS].split())
                outcome = "" if event.status == "ok" else f" ({event.status})"
                self._services.emit(Announced(f"{self._purpose}: {event.tool} {title}{outcome}"))
            case Announced() | RetryScheduled():
                self._services.emit(event)
