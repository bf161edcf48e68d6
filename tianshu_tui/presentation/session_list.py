"""Searches the list of sessions, and formats their dates."""

from collections.abc import Iterable
from datetime import datetime

from tianshu_tui.protocol.sessions import SessionSummary


def last_used(session: SessionSummary) -> str:
    return f"{datetime.fromtimestamp(session.used_at):%Y-%m-%d %H:%M}"


class SessionSearch:
    def __init__(self, sessions: Iterable[SessionSummary]) -> None:
        self._sessions = list(sessions)
        self._texts: list[tuple[str, SessionSummary]] = []

    def prepare(self) -> None:
        """Builds the text to search. A thread may call this early, so that the first search is quick."""
        self._texts = self._texts or [
            ("\n".join((each.id, each.title, *each.prompts, each.answer)).casefold(), each) for each in self._sessions
        ]

    def matching(self, query: str) -> list[SessionSummary]:
        """Returns the sessions that contain every word of the query, ignoring case."""
        if not (words := query.casefold().split()):
            return self._sessions
        self.prepare()
        found = self._texts
        for word in words:
            found = [pair for pair in found if word in pair[0]]
        return [session for _, session in found]
