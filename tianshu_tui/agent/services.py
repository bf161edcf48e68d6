"""What an agent works with. The user's sessions share one set, and each subagent gets a set of its own."""

from typing import Protocol

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Settings
from tianshu_tui.protocol.events import Announced, ApprovalRequested, Emit
from tianshu_tui.protocol.interfaces import PlanAsker
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.providers.models import Models
from tianshu_tui.workspace.shell import Shell


class UserDialogs(PlanAsker, Protocol):
    """Asks the user for answers and approvals."""

    async def approve(self, request: ApprovalRequested) -> Approve: ...


class Services(Value):
    paths: Paths
    settings: Settings
    emit: Emit
    dialogs: UserDialogs
    inbox: Inbox
    models: Models
    permissions: Permissions
    shell: Shell
    masker: Masker

    def warn(self, text: str) -> None:
        self.emit(Announced(text, "warning"))
