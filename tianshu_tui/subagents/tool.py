from typing import Annotated, Literal

from msgspec import Meta

from tianshu_tui.protocol.tools import ToolInput

MOST_ORDERS = 32
Kind = Literal["code_search", "review", "verify", "patch_proposal", "plan"]
Policy = Literal["primary_decides", "all_required", "first_success", "majority", "weighted_confidence"]


class OrderInput(ToolInput):
    kind: Kind
    objective: Annotated[str, Meta(min_length=1, max_length=50_000)]
    files: Annotated[tuple[str, ...], Meta(max_length=200)] = ()


class DelegateInput(ToolInput):
    """Run subagents in parallel. Each knows only its order."""

    orders: Annotated[list[OrderInput], Meta(min_length=1, max_length=MOST_ORDERS)]
    policy: Policy = "primary_decides"
