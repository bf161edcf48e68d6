"""A running engine's state: its services, the open session and the chosen model. Slash commands act on it."""

import asyncio
from contextlib import AsyncExitStack

from tianshu_tui.base.text import counted
from tianshu_tui.engine.cockpit import Cockpit
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.guard import boundary_of
from tianshu_tui.engine.opening import opened
from tianshu_tui.engine.services import Services
from tianshu_tui.engine.session import Session
from tianshu_tui.policy.rules import Rules
from tianshu_tui.protocol.entries import (
    Compacted,
    GoalChanged,
    ModelChosen,
    PlanAccepted,
    Reply,
    Spent,
    TurnEnded,
    UserMessage,
)
from tianshu_tui.protocol.events import Announced, Event, StatusChanged
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.providers.catalog import Model
from tianshu_tui.remote.balance import Balance
from tianshu_tui.session.store import SessionStore, StoredSession


class EngineState:
    def __init__(
        self, services: Services, dialogs: Dialogs, store: SessionStore, stored: StoredSession, choice: ModelChosen
    ) -> None:
        self.services = services
        self.dialogs = dialogs
        self.store = store
        self.session = Session(stored, services, choice)
        self.cockpit = Cockpit(self)
        self.balance = Balance(services, self.publish_status)
        self.balance.refresh()
        self.leaving = False
        services.sandbox.on_problem = self.publish_status

    @property
    def choice(self) -> ModelChosen:
        return self.session.requests.choice

    @property
    def model(self) -> Model:
        return self.session.requests.model

    @property
    def model_label(self) -> str:
        return f"{self.choice.model}, effort {self.choice.effort}" if self.choice.effort else self.choice.model

    @property
    def cost_label(self) -> str:
        """Empty if the model has no price."""
        cost = self.session.ledger.cost
        return self.services.models.money(cost) if cost or self.model.priced else ""

    @property
    def compaction_label(self) -> str:
        return (
            f"at {self.session.compactor.threshold:,}" if self.services.settings.compact.enabled else "only on /compact"
        )

    @property
    def sandbox_label(self) -> str:
        sandbox = self.services.sandbox
        if self.services.permissions.mode is Mode.BYPASS:
            return "not used in bypass"
        if sandbox.problem:
            return f"none, so commands ask: {sandbox.problem}"
        return sandbox.name if sandbox.is_up else "starting"

    def say(self, text: str) -> None:
        self.services.emit(Announced(text, "output"))

    def set_mode(self, mode: Mode) -> None:
        self.services.permissions.mode = mode
        self.publish_status()

    def choose(self, choice: ModelChosen) -> None:
        self.session.requests.choose(choice)
        self.publish_status()

    async def switch_to(self, stored: StoredSession) -> None:
        """Must not be cancelled. A long log takes a while to fold, and keys are answered meanwhile."""
        session = await asyncio.to_thread(Session, stored, self.services, self.choice)
        self.session.checkpoints.close()
        self.session.stored.close()
        self.services.permissions.granted = Rules()
        self.session = session
        self.present_session()

    async def reload(self) -> None:
        """After the log's head has moved. Must not be cancelled. The model and the cost limits stay as they are."""
        old, choice, folded_to = self.session, self.choice, None
        old.checkpoints.close()
        while folded_to != old.stored.log.head:  # A command that runs at once may log something meanwhile.
            folded_to = old.stored.log.head
            session = await asyncio.to_thread(Session, old.stored, self.services, choice)
        self.session = session
        for limit, before in zip(self.session.requests.budget.limits, old.requests.budget.limits, strict=True):
            limit.forgiven_usd = before.forgiven_usd
        self.session.save_meta()
        self.present_session()
        self.choose(choice)

    def present_session(self) -> None:
        self.services.emit(opened(self.session.stored, self.services.paths))
        self.take_up_session()

    def take_up_session(self) -> None:
        services, stored = self.services, self.session.stored
        services.permissions.boundary = boundary_of(services.paths, services.options, *stored.readable_artifacts)
        if stored.log.damaged:
            services.warn(f"Skipped {counted(stored.log.damaged, 'damaged record')} in {stored.log.path}.")
        self.session.close_crashed_turn()

    def keep_up_with(self, event: Event) -> None:
        if isinstance(event, UserMessage):
            self.services.code.suspect_changes()
        if self.session.memory:
            self.session.memory.observe(event)
        if isinstance(event, Reply | Spent):
            self.services.spent_usd += event.usage.cost_usd
        if isinstance(event, UserMessage | Reply | Spent | Compacted | TurnEnded | GoalChanged | PlanAccepted):
            self.publish_status()
        if isinstance(event, UserMessage | Spent | TurnEnded):
            self.session.save_meta()
        if isinstance(event, TurnEnded):
            self.balance.refresh()

    @property
    def mode_label(self) -> str:
        mode, focus = self.services.permissions.stance
        return mode if focus is Focus.FULLSTACK else f"{mode}, {focus} focus"

    def publish_status(self) -> None:
        mode = self.services.permissions.mode
        tokens, usage = self.session.conversation.tokens, self.session.ledger.usage
        window = self.model.context_window
        sandbox = self.services.sandbox
        if mode is not Mode.BYPASS and self.services.options.attended:
            sandbox.warm_up()  # In the background: the status bar is to say if there is none.
        no_sandbox = sandbox.problem.why if sandbox.problem and mode is not Mode.BYPASS else ""
        work = (self.services.permissions.focus, self.session.course.goals.label, self.balance.label)
        self.services.emit(
            StatusChanged(self.choice.model, mode, tokens, window, usage, self.cost_label, no_sandbox, *work)
        )

    async def aclose(self) -> None:
        self.cockpit.close()
        self.session.checkpoints.close()
        services = self.services
        parts = (self.balance, services.mcp, services.code, services.shell, services.sandbox, services.models)
        async with AsyncExitStack() as stack:  # One that fails to close must not leave the others' processes running.
            stack.callback(self.session.stored.close)
            for part in reversed(parts):
                if part is not None:
                    stack.push_async_callback(part.aclose)
