from typing import Annotated, Literal

from pydantic import Field

from tianshu_tui.protocol.tools import ToolInput

MOST_ORDERS = 32
Kind = Literal["code_search", "review", "verify", "patch_proposal", "plan"]
Policy = Literal["primary_decides", "all_required", "first_success", "majority", "weighted_confidence"]


class OrderInput(ToolInput):
    kind: Kind
    objective: Annotated[str, Field(min_length=1, max_length=50_000)]
    files: Annotated[tuple[str, ...], Field(max_length=200)] = ()


class DelegateInput(ToolInput):
    """Run subagents in parallel. Each knows only its order."""

    orders: Annotated[list[OrderInput], Field(min_length=1, max_length=MOST_ORDERS)]
    policy: Policy = "primary_decides"
