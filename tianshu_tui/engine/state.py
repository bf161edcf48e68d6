"""The state of a running engine: its shared parts and the open session. Slash commands and panels work on it."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.agent.services import Services
from tianshu_tui.base.text import pluralize
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.settings import Config
from tianshu_tui.engine.build_session import EngineSession, SharedParts, build_session
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.first_session import opened_event
from tianshu_tui.policy.from_config import boundary_of
from tianshu_tui.policy.rules import RuleSet
from tianshu_tui.protocol.entries import (
    USER_COMMAND_TOOL,
    Compacted,
    Entry,
    GoalChanged,
    ModelChosen,
    PlanAccepted,
    Reply,
    Spent,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from tianshu_tui.protocol.events import Announced, StatusChanged
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.failures import unused_address_note
from tianshu_tui.remote.balance import Balance
from tianshu_tui.session.store import SessionStore, StoredSession
from tianshu_tui.workspace.git.branches import head_name
from tianshu_tui.workspace.sandbox import Sandbox

if TYPE_CHECKING:
    from tianshu_tui.extensions.mcp.servers import McpServers


class EngineState:
    def __init__(
        self,
        services: Services,
        shared: SharedParts,
        config: Config,
        dialogs: Dialogs,
        sandbox: Sandbox,
        store: SessionStore,
        stored: StoredSession,
        choice: ModelChosen,
    ) -> None:
        self.paths, self.settings, self.config, self.options = services.paths, services.settings, config, shared.options
        self.emit, self.warn, self.dialogs, self.inbox = services.emit, services.warn, dialogs, services.inbox
        self.models, self.permissions, self.masker = services.models, services.permissions, services.masker
        self.shell, self.sandbox, self.store = services.shell, sandbox, store
        self.skill_catalog, self.code, self.configured_mcp = shared.skill_catalog, shared.code, shared.mcp
        self.search_model = shared.search_model
        self._services, self._shared = services, shared
        self.session = self._build(stored, choice)
        shows_balance = self.options.remote and self.options.attended
        credentials = Credentials(self.paths.home, self.masker) if shows_balance else None
        self.balance = Balance(credentials, self.publish_status)
        self.balance.refresh()
        self.watched_job: int | None = None  # The job whose output the jobs panel shows.
        self.leaving = False
        self._address_notes: set[str] = set()
        sandbox.on_problem = self.shell.jobs.on_change = self.publish_status

    @property
    def mcp(self) -> "McpServers | None":
        return self.configured_mcp.servers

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
        return self.models.money(cost) if cost or self.model.priced else ""

    @property
    def compaction_label(self) -> str:
        return f"at {self.session.compactor.threshold:,}" if self.settings.compact.enabled else "only on /compact"

    @property
    def sandbox_label(self) -> str:
        sandbox = self.sandbox
        if self.permissions.mode is Mode.BYPASS:
            return "not used in bypass"
        if sandbox.problem:
            return f"none, so commands ask: {sandbox.problem}"
        return sandbox.name if sandbox.is_up else "starting"

    def say(self, text: str) -> None:
        self.emit(Announced(text, "output"))

    def quote(self, text: str) -> None:
        """Like `say`, for text that must be shown character for character."""
        self.emit(Announced(text, "output", is_verbatim=True))

    def set_mode(self, mode: Mode) -> None:
        self.permissions.mode = mode
        self.publish_status()

    def choose(self, choice: ModelChosen) -> None:
        self.session.requests.choose(choice)
        if (note := unused_address_note(self.model.endpoint)) and note not in self._address_notes:
            self._address_notes.add(note)
            self.warn(note)
        self.publish_status()

    async def switch_to(self, stored: StoredSession) -> None:
        """Must not be cancelled. A long log is replayed in a thread, so that keys are answered meanwhile."""
        await self.session.requests.warmer.stop()
        session = await asyncio.to_thread(self._build, stored, self.choice)
        await self.session.wakeups.aclose()
        self.session.checkpoints.close()
        self.session.stored.close()
        self.permissions.granted = RuleSet()
        self._present(session)

    async def reload(self) -> None:
        """Rebuilds the session after a rewind, keeping the model and the cost limits. Must not be cancelled."""
        old, choice, replayed_to = self.session, self.choice, None
        await old.wakeups.aclose()
        await old.requests.warmer.stop()
        old.checkpoints.close()
        while replayed_to != old.stored.log.head:  # A command that runs at once may log something meanwhile.
            replayed_to = old.stored.log.head
            session = await asyncio.to_thread(self._build, old.stored, choice)
        for limit, before in zip(session.requests.budget.limits, old.requests.budget.limits, strict=True):
            limit.reset_at_usd = before.reset_at_usd
        session.save_meta()
        self._present(session)
        self.choose(choice)

    def activate_session(self) -> None:
        """Makes a newly built session ready for its first turn."""
        log = self.session.stored.log
        self.reset_boundary()
        if log.damaged:
            self.warn(f"Skipped {pluralize(log.damaged, 'damaged record')} in {log.path}.")
        self.session.close_crashed_turn()
        # Only now, because the status needs a model, and a resumed session's may no longer be set up.
        self.session.journal.follow(self)

    def reset_boundary(self) -> None:
        artifacts = self.session.stored.readable_artifacts
        self.permissions.boundary = boundary_of(self.paths, self.options.add_dirs, *artifacts)

    def apply(self, entry: Entry) -> None:
        may_switch_branch = isinstance(entry, ToolResult) and entry.tool == USER_COMMAND_TOOL
        if may_switch_branch or isinstance(
            entry, UserMessage | Reply | Spent | Compacted | TurnEnded | GoalChanged | PlanAccepted
        ):
            self.publish_status()
        if isinstance(entry, UserMessage | Spent | TurnEnded):
            self.session.save_meta()
        if isinstance(entry, TurnEnded):
            self.balance.refresh()

    def _build(self, stored: StoredSession, choice: ModelChosen) -> EngineSession:
        return build_session(self._shared, stored, self._services, choice)

    def _present(self, session: EngineSession) -> None:
        self.session = session
        self.emit(opened_event(session.stored, self.paths))
        self.activate_session()

    @property
    def mode_label(self) -> str:
        mode, focus = self.permissions.mode_and_focus
        return mode if focus is Focus.FULLSTACK else f"{mode}, {focus} focus"

    def publish_status(self) -> None:
        mode = self.permissions.mode
        tokens, usage = self.session.conversation.tokens, self.session.ledger.usage
        window = self.model.context_window
        sandbox = self.sandbox
        if mode is not Mode.BYPASS and self.options.attended:
            sandbox.warm_up()  # It starts in the background, so that the status bar can say if there is none.
        no_sandbox = sandbox.problem.why if sandbox.problem and mode is not Mode.BYPASS else ""
        work = (self.permissions.focus, self.session.goals.tracker.label, self.balance.label)
        status = StatusChanged(self.choice.model, mode, tokens, window, usage, self.cost_label, no_sandbox, *work)
        status = replace(status, currency=self.models.currency, title=self.session.tally.title)
        folder, branch = str(self.paths.launch), head_name(self.paths.project)
        self.emit(replace(status, folder=folder, branch=branch, jobs=self.shell.jobs.running()))

    async def aclose(self) -> None:
        await self.session.wakeups.aclose()
        await self.session.requests.warmer.stop()
        self.shell.jobs.on_change = lambda: None
        self.session.checkpoints.close()
        parts = (self.balance, self.mcp, self.code, self.shell, self.sandbox, self.models)
        async with AsyncExitStack() as stack:  # If one part fails to close, the others still end their processes.
            stack.callback(self.session.stored.close)
            for part in reversed(parts):
                if part is not None:
                    stack.push_async_callback(part.aclose)
