"""The types of a hook and its result, and the parser of a hook's JSON output in Claude Code's format."""

from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Field

from tianshu_tui.base.parsing import parse
from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.config.section import ConfigSection
from tianshu_tui.protocol.entries import Json

MAX_CHARACTERS = 10_000
_MAX_NAME_LENGTH = 80


class HookError(Exception):
    """The message continues a sentence that starts with the hook's name, such as "exited with 1"."""


class Hook(Value):
    event: str
    matcher: str
    name: str
    seconds: float
    run: Callable[[Json], Awaitable["HookResult"]]
    is_command: bool = True

    @property
    def label(self) -> str:
        name = one_line(self.name)
        return f"The {self.event} hook `{name if len(name) <= _MAX_NAME_LENGTH else name[:_MAX_NAME_LENGTH] + '…'}`"


class HookResult(Value):
    verdict: Literal["allow", "ask", "block", "halt", "failed"] | None = None  # "halt" ends the turn.
    reason: str = ""
    context: str = ""  # For the model.
    message: str = ""  # For the user.
    updated_input: Json | None = None


class _HookSpecificOutput(ConfigSection):
    permission_decision: Literal["allow", "ask", "deny"] | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    additional_context: str | None = None


class _HookOutput(ConfigSection):
    should_continue: bool | None = Field(default=None, alias="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "allow", "block", "deny"] | None = None
    reason: str | None = None
    hook_specific_output: _HookSpecificOutput | None = None


def parse_hook_output(data: object) -> HookResult:
    try:
        output = parse(_HookOutput, data)
    except ValueError as error:
        raise HookError(f"gave an answer that is not understood: {error}") from None
    specific = output.hook_specific_output or _HookSpecificOutput()
    decisions = {output.decision, specific.permission_decision}
    verdict: Literal["allow", "ask", "block", "halt"] | None = None
    if output.should_continue is False:
        verdict = "halt"
    elif decisions & {"block", "deny"}:
        verdict = "block"
    elif decisions != {None}:
        verdict = "ask" if "ask" in decisions else "allow"
    reason = (verdict == "halt" and output.stop_reason) or specific.permission_decision_reason or output.reason
    context, message = truncate(specific.additional_context), truncate(output.system_message)
    return HookResult(verdict, truncate(reason), context, message, specific.updated_input)


def truncate(text: str | None) -> str:
    text = (text or "").strip()
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}\n[Cut at {MAX_CHARACTERS:,} characters.]"
