"""Where other parts have a say in a turn: before each request, after each call, and when the model stops."""

from collections.abc import Awaitable, Callable, Sequence

from tianshu_tui.base.values import Value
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


# Gets the prompts that are new, often none, and whether they open the turn. `TurnStopped` hands them back unsent.
PromptCheck = Callable[[Sequence[Prompt], bool], Awaitable[list[Notice]]]
# Returns the output, amended or as it is, before it is logged. A notice for the model goes among its `facts`.
Observer = Callable[[FinishedCall, Output], Awaitable[Output]]
# Gets what would be the turn's last reply. A notice sends the model back to work; `TurnStopped` ends the turn.
StopCheck = Callable[[Reply], Awaitable[Notice | None]]
