"""What lasts for as long as the engine runs, whichever session is open."""

from typing import TYPE_CHECKING

from msgspec import Struct

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.masking import Masker
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Config, Settings
from tianshu_tui.engine.code_knowledge import CodeKnowledge
from tianshu_tui.engine.dialogs import Approver
from tianshu_tui.engine.options import Options
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.protocol.events import Announced, Emit
from tianshu_tui.providers.models import Models
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.shell import Shell

if TYPE_CHECKING:
    from tianshu_tui.engine.hooks import Hooks
    from tianshu_tui.extensions.mcp.servers import Servers


class Services(Struct):
    options: Options
    paths: Paths
    config: Config
    emit: Emit
    dialogs: Approver
    inbox: Inbox
    models: Models
    permissions: Permissions
    shell: Shell
    masker: Masker
    sandbox: Sandbox
    skill_catalog: SkillCatalog
    code: CodeKnowledge
    mcp: "Servers | None" = None
    hooks: "Hooks | None" = None
    spent_usd: float = 0.0  # Since the engine started, in all of its sessions.

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def warn(self, text: str) -> None:
        self.emit(Announced(text, "warning"))
