"""An open session: its log, the views built from the log, and the parts that run its turns."""

from collections.abc import Callable

from tianshu_tui.agent.budget import Budget
from tianshu_tui.agent.goals.supervisor import GoalSupervisor
from tianshu_tui.agent.host import LocalHost, TurnParts
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.services import Services
from tianshu_tui.agent.wakeups import Wakeups
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import ModelChosen, TurnEnded
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.metadata import MetadataBuilder
from tianshu_tui.session.store import StoredSession
from tianshu_tui.workspace.files.known_files import Files


class Session(TurnParts):
    """`engine/build_session.py` makes one, for the user and for each subagent."""

    services: Services
    stored: StoredSession
    journal: Journal
    conversation: Conversation
    tally: MetadataBuilder
    ledger: Ledger
    files: Files
    checkpoints: Checkpoints
    goals: GoalSupervisor
    wakeups: Wakeups

    async def take_turn(self) -> TurnEnded:
        services, since = self.services, self.stored.log.head
        await services.models.mask_key(self.requests.model)
        async with self.checkpoints.turn(may_change=services.permissions.mode is not Mode.PLAN):
            ending = await LocalHost(self, services.inbox, services.dialogs).take_turn()
        for observer in self.observers.after_turn:
            observer(since)
        self.stored.log.sync_in_background()
        return ending

    def close_crashed_turn(self) -> None:
        if self.tally.ended == "running":
            ending = TurnEnded("interrupted", "Tianshu was closed during this turn. Every finished step was kept.")
            self.journal.record(*self.conversation.missing_results(), ending)
            self.save_meta()

    def save_meta(self) -> None:
        self.stored.save_meta(self.tally.meta(str(self.services.paths.launch)))


class ParentSession(Value):
    """What a subagent's session is built on. It also uses its parent's frozen prefix and cache key."""

    session: Session
    make_budget: Callable[[Ledger], Budget]
    make_checkpoints: Callable[..., Checkpoints]


BuildSubagent = Callable[[StoredSession, Services, ModelChosen, ParentSession], Session]
