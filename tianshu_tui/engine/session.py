"""An open session: its log, the views folded from it, and the parts that work on them."""

from dataclasses import dataclass

from tianshu_tui.agent.host import LocalHost, Surroundings
from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Settings
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.models import Models
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.tools import build_toolbox
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.instructions import Instructions
from tianshu_tui.prompt.notices import Notices
from tianshu_tui.prompt.system import freeze
from tianshu_tui.protocol.entries import ModelChosen, Prefix, TurnEnded
from tianshu_tui.protocol.events import Announced, Emit
from tianshu_tui.session.store import StoredSession
from tianshu_tui.session.tally import Tally
from tianshu_tui.workspace.files import Files
from tianshu_tui.workspace.shell import Shell


@dataclass(slots=True)
class Services:
    """What lasts for as long as the engine runs, whichever session is open."""

    options: Options
    paths: Paths
    settings: Settings
    emit: Emit
    dialogs: Dialogs
    inbox: Inbox
    models: Models
    permissions: Permissions
    shell: Shell

    def warn(self, text: str) -> None:
        self.emit(Announced(text, "warning"))


class Session:
    def __init__(self, stored: StoredSession, services: Services) -> None:
        self.stored = stored
        self._services = services
        paths, permissions = services.paths, services.permissions
        self.conversation = Conversation()
        self.tally = Tally()
        self.files = Files(paths)
        # A cloned AGENTS.md must not pull a secret into the prompt, even in bypass.
        may_import = permissions.reads_freely
        self._instructions = Instructions(paths, services.options.append_system_prompt, may_import, services.warn)
        self.journal = Journal(
            stored.log, [self.conversation, self.tally, self.files, self._instructions], services.emit
        )
        self._toolbox = build_toolbox(self.files, services.shell, services.dialogs)
        self._surroundings = Surroundings(
            journal=self.journal,
            conversation=self.conversation,
            pipeline=Pipeline(self._toolbox, permissions, self.journal, stored.artifacts),
            notices=Notices(paths, self._instructions, services.shell, lambda: permissions.mode),
            freeze=self._freeze,
            inbox=services.inbox,
            asker=services.dialogs,
            max_steps=services.options.max_turns or services.settings.agent.max_turns,
        )

    def close_crashed_turn(self) -> None:
        if self.tally.ended == "running":
            ending = TurnEnded("interrupted", "Tianshu was closed during this turn. Every finished step was kept.")
            self.journal.record(*self.conversation.missing_results(), ending)
            self.save_meta()

    async def take_turn(self, choice: ModelChosen) -> TurnEnded:
        ending = await LocalHost(self._surroundings, choice).take_turn(self._services.models.connection(choice))
        self.stored.log.sync()
        return ending

    def save_meta(self) -> None:
        self.stored.save_meta(self.tally.meta(str(self._services.paths.launch)))

    def _freeze(self) -> Prefix:
        services = self._services
        return freeze(services.paths, services.shell.description, self._toolbox.specs(), self._instructions.standing())
