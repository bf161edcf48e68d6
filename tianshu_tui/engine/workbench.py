"""A running engine's state: its services, the open session and the chosen model. Slash commands act on it."""

from tianshu_tui.engine.guard import boundary_of
from tianshu_tui.engine.session import Services, Session
from tianshu_tui.policy.rules import Rules
from tianshu_tui.protocol.entries import ModelChosen
from tianshu_tui.protocol.events import Announced, SessionOpened, StatusChanged
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.text import counted
from tianshu_tui.providers.catalog import Model
from tianshu_tui.session.store import SessionStore, StoredSession


class Workbench:
    def __init__(self, services: Services, store: SessionStore, stored: StoredSession, choice: ModelChosen) -> None:
        self.services = services
        self.store = store
        self.choice = choice
        self.session = Session(stored, services)
        self.leaving = False

    @property
    def model(self) -> Model:
        return self.services.models.model(self.choice)

    def say(self, text: str) -> None:
        self.services.emit(Announced(text, "output"))

    def set_mode(self, mode: Mode) -> None:
        self.services.permissions.mode = mode
        self.publish_status()

    def set_choice(self, choice: ModelChosen) -> None:
        self.choice = choice
        self.publish_status()

    def switch_to(self, stored: StoredSession) -> None:
        self.session.stored.close()
        self.services.permissions.granted = Rules()
        self.session = Session(stored, self.services)
        self.present_session()

    def present_session(self) -> None:
        services, stored = self.services, self.session.stored
        services.permissions.boundary = boundary_of(services.paths, services.options, stored.artifacts)
        history = tuple(record.entry for record in stored.log.branch())
        services.emit(SessionOpened(stored.id, str(services.paths.launch), history))
        if stored.log.damaged:
            services.warn(f"Skipped {counted(stored.log.damaged, 'damaged record')} in {stored.log.path}.")
        self.session.close_crashed_turn()
        self.publish_status()

    def publish_status(self) -> None:
        mode, tokens = self.services.permissions.mode, self.session.conversation.tokens
        status = StatusChanged(self.choice.model, mode, tokens, self.model.context_window, self.session.tally.usage)
        self.services.emit(status)

    async def aclose(self) -> None:
        try:
            await self.services.shell.aclose()
            await self.services.models.aclose()
        finally:
            self.session.stored.close()
