"""Decides whether a tool call may run, by asking the hooks, the policy and, if needed, the user."""

from tianshu_tui.agent.observers import HookVerdict, Observers
from tianshu_tui.agent.permissions import Permissions, Ruling
from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Json, Notice
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action


class Call(Value):
    id: str
    tool: str
    arguments: Json
    action: Action


class Admission(Value):
    call: Call  # With any arguments that a hook changed.
    ruling: Ruling
    notices: tuple[Notice, ...] = ()


class Gate(Value):
    toolbox: Toolbox
    permissions: Permissions
    observers: Observers

    async def admit(self, call: Call, *, ask_hooks: bool = True) -> Admission:
        verdict = HookVerdict()
        if ask_hooks and self.observers.before_call:
            verdict = await self.observers.before_call(call.id, call.tool, call.arguments, call.action.effects)
        if verdict.arguments is not None:
            try:
                call = Call(call.id, call.tool, verdict.arguments, self.toolbox.plan(call.tool, verdict.arguments))
            except ToolError as error:
                raise ToolError(f"Not run: a PreToolUse hook changed the input. {error}") from None
        ruling = await self.permissions.rule_on(call.id, call.tool, call.action, verdict.advice)
        if ruling.decision.allowed and call.action.resolve:
            call = Call(call.id, call.tool, call.arguments, await call.action.resolve())
            ruling = await self.permissions.rule_on(call.id, call.tool, call.action, verdict.advice)
        return Admission(call, ruling, verdict.notices)
