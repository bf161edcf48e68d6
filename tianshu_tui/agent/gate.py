"""What a call passes before it may run, whoever makes it: the hooks, the policy and the user."""

from collections.abc import Awaitable, Callable

from tianshu_tui.agent.permissions import Permissions, Ruling
from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.base.values import Value
from tianshu_tui.policy.verdicts import Decision
from tianshu_tui.protocol.entries import Json, Notice
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, Effects


class Call(Value):
    id: str
    tool: str
    arguments: Json
    action: Action


class Screening(Value):
    """What the hooks make of a call."""

    advice: Decision | None = None
    arguments: Json | None = None  # In place of the call's own.
    notices: tuple[Notice, ...] = ()


class Admission(Value):
    call: Call  # As it is to run.
    ruling: Ruling
    notices: tuple[Notice, ...] = ()


class Gate:
    def __init__(self, toolbox: Toolbox, permissions: Permissions) -> None:
        self.toolbox = toolbox
        self.permissions = permissions
        self.screen: Callable[[str, str, Json, Effects], Awaitable[Screening]] | None = None

    async def admit(self, call: Call, *, screened: bool = True) -> Admission:
        screening = Screening()
        if screened and self.screen:
            screening = await self.screen(call.id, call.tool, call.arguments, call.action.effects)
        if screening.arguments is not None:
            try:
                call = Call(call.id, call.tool, screening.arguments, self.toolbox.plan(call.tool, screening.arguments))
            except ToolError as error:
                raise ToolError(f"Not run: a PreToolUse hook changed the input. {error}") from None
        ruling = await self.permissions.rule_on(call.id, call.tool, call.action, screening.advice)
        if ruling.decision.allowed and call.action.resolve:
            call = Call(call.id, call.tool, call.arguments, await call.action.resolve())
            ruling = await self.permissions.rule_on(call.id, call.tool, call.action, screening.advice)
        return Admission(call, ruling, screening.notices)
