"""A stored session as lists show it."""

from tianshu_tui.base.values import Value


class SessionSummary(Value):
    id: str
    used_at: float
    title: str
    model: str
    turns: int
    prompts: tuple[str, ...]  # How the latest ones begin.
    answer: str  # How the last one begins.
