"""The summary of a stored session that lists show."""

from tianshu_tui.base.values import Value


class SessionSummary(Value):
    id: str
    used_at: float
    title: str
    model: str
    turns: int
    prompts: tuple[str, ...]  # The start of each of the latest prompts.
    answer: str  # The start of the last answer.
