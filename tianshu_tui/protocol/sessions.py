"""A stored session as lists show it, and how one is searched for."""

from collections.abc import Iterable
from datetime import datetime

from tianshu_tui.base.values import Value


class SessionSummary(Value):
    id: str
    used_at: float
    title: str
    model: str
    turns: int
    prompts: tuple[str, ...]  # How the latest ones begin.
    answer: str  # How the last one begins.

    @property
    def when(self) -> str:
        return f"{datetime.fromtimestamp(self.used_at):%Y-%m-%d %H:%M}"


class SessionSearch:
    def __init__(self, sessions: Iterable[SessionSummary]) -> None:
        self._sessions = list(sessions)
        self._texts: list[tuple[str, SessionSummary]] = []

    def prepare(self) -> None:
        """The first search does this unless a thread has done it before."""
        self._texts = self._texts or [
            ("\n".join((each.id, each.title, *each.prompts, each.answer)).casefold(), each) for each in self._sessions
        ]

    def matching(self, query: str) -> list[SessionSummary]:
        """Those that hold every word, in any case."""
        if not (words := query.casefold().split()):
            return self._sessions
        self.prepare()
        found = self._texts
        for word in words:
            found = [pair for pair in found if word in pair[0]]
        return [session for _, session in found]
