"""A hook, and its answer in Claude Code's protocol."""

from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Field

from tianshu_tui.base.parsing import parse
from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.config.section import ConfigSection
from tianshu_tui.protocol.entries import Json

LONGEST_TEXT = 10_000
_LONGEST_NAME = 80


class HookError(Exception):
    """Its text goes on from the hook's name."""


class Hook(Value):
    event: str
    matcher: str
    name: str
    seconds: float
    run: Callable[[Json], Awaitable["Answer"]]
    is_command: bool = True

    @property
    def label(self) -> str:
        name = one_line(self.name)
        return f"The {self.event} hook `{name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + '…'}`"


class Answer(Value):
    verdict: Literal["allow", "ask", "block", "halt", "failed"] | None = None  # "halt" ends the turn.
    reason: str = ""
    context: str = ""  # For the model.
    message: str = ""  # For the user.
    updated_input: Json | None = None


class _Specific(ConfigSection):
    permission_decision: Literal["allow", "ask", "deny"] | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    additional_context: str | None = None


class _Output(ConfigSection):
    goes_on: bool | None = Field(default=None, alias="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "allow", "block", "deny"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def answer_from(data: object) -> Answer:
    try:
        output = parse(_Output, data)
    except ValueError as error:
        raise HookError(f"gave an answer that is not understood: {error}") from None
    specific = output.hook_specific_output or _Specific()
    decisions = {output.decision, specific.permission_decision}
    verdict: Literal["allow", "ask", "block", "halt"] | None = None
    if output.goes_on is False:
        verdict = "halt"
    elif decisions & {"block", "deny"}:
        verdict = "block"
    elif decisions != {None}:
        verdict = "ask" if "ask" in decisions else "allow"
    reason = (verdict == "halt" and output.stop_reason) or specific.permission_decision_reason or output.reason
    context, message = clipped(specific.additional_context), clipped(output.system_message)
    return Answer(verdict, clipped(reason), context, message, specific.updated_input)


def clipped(text: str | None) -> str:
    text = (text or "").strip()
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}\n[Cut at {LONGEST_TEXT:,} characters.]"
