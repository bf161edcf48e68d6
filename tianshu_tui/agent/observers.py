"""The points at which features such as hooks, goals and MCP take part in a turn."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from msgspec import Struct, field

from tianshu_tui.base.values import Value
from tianshu_tui.policy.decisions import Decision
from tianshu_tui.protocol.entries import Json, Notice, Reply
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tools import Effects, Output


class FinishedCall(Value):
    """A call that was allowed and not interrupted. It may have failed."""

    call_id: str
    tool: str
    arguments: Json
    effects: Effects
    mutating: bool
    sandboxed: bool = False


class HookVerdict(Value):
    """What the hooks say about a call before it runs."""

    advice: Decision | None = None
    arguments: Json | None = None  # These replace the call's own arguments.
    notices: tuple[Notice, ...] = ()


# Gets the new prompts, often none, and whether they start the turn. Raising `TurnStopped` hands them back unsent.
PromptCheck = Callable[[Sequence[Prompt], bool], Awaitable[list[Notice]]]
# Returns the output to log, changed or not. A notice for the model goes into the output's `facts`.
CallObserver = Callable[[FinishedCall, Output], Awaitable[Output]]
# Gets what would be the turn's last reply. A notice sends the model back to work; `TurnStopped` ends the turn.
FinalReplyCheck = Callable[[Reply], Awaitable[Notice | None]]


class Observers(Struct):
    """Listed in the order of a step. A feature adds its functions while the session is built."""

    # Runs before the prefix is frozen or reused. The argument is true at a turn's start and when the cache is lost.
    before_prefix: list[Callable[[bool], Awaitable[None]]] = field(default_factory=list)
    prompt_checks: list[PromptCheck] = field(default_factory=list)
    # Runs once the new prompts are in the log.
    before_request: list[Callable[[Sequence[Prompt]], Awaitable[None]]] = field(default_factory=list)
    # Gets the call's id, tool, arguments and effects.
    before_call: Callable[[str, str, Json, Effects], Awaitable[HookVerdict]] | None = None
    # Runs before the call's checkpoint closes, so the files that it changes count as part of the call.
    within_checkpoint: list[CallObserver] = field(default_factory=list)
    after_call: list[CallObserver] = field(default_factory=list)
    stop_checks: list[FinalReplyCheck] = field(default_factory=list)
    # While one returns true, that feature limits the steps, and the turn's own limit is not applied.
    limits_steps: list[Callable[[], bool]] = field(default_factory=list)
    # Gets the id of the last record before the turn.
    after_turn: list[Callable[[int], None]] = field(default_factory=list)
    # Entered with the trigger and the focus once a compaction is certain. It yields the focus to use.
    around_compaction: Callable[[str, str], AbstractAsyncContextManager[str]] | None = None
