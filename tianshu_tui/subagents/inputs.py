"""The arguments of `delegate`, `team` and `council_convene`, apart from the tools' code, which loads at first use."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from tianshu_tui.protocol.tools import ToolInput

MAX_TEAM_TASKS = 64
MAX_ROUNDS = 5
_Objective = Annotated[str, Field(pattern=r"\S", max_length=50_000)]
MAX_ORDERS = 32
Kind = Literal["code_search", "review", "verify", "patch_proposal", "plan"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Policy = Literal["primary_decides", "all_required", "first_success", "majority", "weighted_confidence"]


class TaskInput(ToolInput):
    id: Annotated[str, Field(pattern=r"^[\w.-]{1,40}\Z")] | int
    objective: _Objective
    files: Annotated[tuple[str, ...], Field(min_length=1, max_length=200)]
    after: tuple[str | int, ...] | None = None
    profile: str | None = None


class TeamInput(ToolInput):
    """Split a large change into tasks [{id, objective, files, after?: ids}] that run in parallel and are merged and
    tested. No tasks: retry the unfinished.
    """

    tasks: Annotated[tuple[TaskInput, ...], Field(max_length=MAX_TEAM_TASKS)] = ()


class CouncilInput(ToolInput):
    """Get a verdict and plan for a hard decision."""

    objective: _Objective
    rounds: Annotated[int, Field(ge=1, le=MAX_ROUNDS)] = 2


class OrderInput(ToolInput):
    kind: str = Field(description="|".join(KINDS))
    objective: Annotated[str, Field(min_length=1, max_length=50_000)]
    files: Annotated[tuple[str, ...], Field(max_length=200)] = ()


class DelegateInput(ToolInput):
    """Run subagents in parallel; each knows only its order. Pays for a wide search or big independent tasks, not for
    what a few calls do.
    """

    orders: Annotated[list[OrderInput], Field(min_length=1, max_length=MAX_ORDERS)]
    policy: Policy = "primary_decides"
    background: bool = False
