"""The places in a session that the user can go back to."""

from tianshu_tui.base.text import pluralize, shorten_line
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import BranchLeft, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.session.log import SessionLog

_TITLE_CHARACTERS = 70


class RewindPoint(Value):
    name: str  # "3" for the third prompt, "b1" for the first branch that was left.
    record: int  # The id of the last record that a rewind to here keeps.
    at: float
    text: str
    is_prompt: bool
    cause: str = ""  # The command that left the branch.

    @property
    def title(self) -> str:
        return shorten_line(self.text, _TITLE_CHARACTERS)

    @property
    def described(self) -> str:
        return f"before prompt {self.name} ({self.title})" if self.is_prompt else f"before {self.title}"


def prompt_points(log: SessionLog) -> list[RewindPoint]:
    """Returns a point before each prompt of the current branch, even one that a compaction has dropped."""
    found = [(record, record.entry.shown) for record in log.branch() if isinstance(record.entry, UserMessage)]
    return [
        RewindPoint(str(number), record.parent, record.at, text, True) for number, (record, text) in enumerate(found, 1)
    ]


def branch_points(log: SessionLog) -> list[RewindPoint]:
    """Returns a point for each branch that the user has left, with the last prompt on it."""
    points: list[RewindPoint] = []
    last_prompts: dict[int, str] = {}
    for record in log.records.values():
        entry = record.entry
        prompt = entry.shown if isinstance(entry, UserMessage) else last_prompts.get(record.parent, "")
        last_prompts[record.id] = prompt
        if isinstance(entry, BranchLeft):
            text = f"{entry.cause}, after: {prompt}" if prompt else entry.cause
            points.append(RewindPoint(f"b{len(points) + 1}", record.id, record.at, text, False, entry.cause))
    return points


def find_point(log: SessionLog, name: str) -> RewindPoint:
    prompts = prompt_points(log)
    if point := next((point for point in (*prompts, *branch_points(log)) if point.name == name), None):
        return point
    raise TianshuError(f"This session has {pluralize(len(prompts), 'prompt')}, and no {name}. /rewind lists them.")
