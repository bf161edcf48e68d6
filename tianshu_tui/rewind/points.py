"""The places in a session that the user can go back to."""

from tianshu_tui.base.text import counted, gist
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import BranchLeft, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.session.log import SessionLog

_TITLE_CHARACTERS = 70


class Point(Value):
    name: str  # "3" for the third prompt, "b1" for the first branch that was left.
    record: int  # The id of the last record that a rewind to here keeps.
    at: float
    text: str
    is_prompt: bool

    @property
    def title(self) -> str:
        return gist(self.text, _TITLE_CHARACTERS)

    @property
    def described(self) -> str:
        return f"before prompt {self.name} ({self.title})" if self.is_prompt else f"before {self.title}"


def prompts(log: SessionLog) -> list[Point]:
    """Returns a point before each prompt of the current branch, even one that a compaction has dropped."""
    found = [(record, record.entry.text) for record in log.branch() if isinstance(record.entry, UserMessage)]
    return [Point(str(number), record.parent, record.at, text, True) for number, (record, text) in enumerate(found, 1)]


def branches(log: SessionLog) -> list[Point]:
    """Returns a point for each branch that the user has left, with the last prompt on it."""
    points: list[Point] = []
    last_prompts: dict[int, str] = {}
    for record in log.records.values():
        entry = record.entry
        prompt = entry.text if isinstance(entry, UserMessage) else last_prompts.get(record.parent, "")
        last_prompts[record.id] = prompt
        if isinstance(entry, BranchLeft):
            text = f"{entry.cause}, after: {prompt}" if prompt else entry.cause
            points.append(Point(f"b{len(points) + 1}", record.id, record.at, text, False))
    return points


def find_point(log: SessionLog, name: str) -> Point:
    if point := next((point for point in (*prompts(log), *branches(log)) if point.name == name), None):
        return point
    raise TianshuError(f"This session has {counted(len(prompts(log)), 'prompt')}, and no {name}. /rewind lists them.")
