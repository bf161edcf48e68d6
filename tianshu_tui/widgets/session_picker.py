"""The page that lists a folder's sessions, and filters them as the user types."""

from collections.abc import Sequence

from textual import events

from tianshu_tui.base.text import pluralize
from tianshu_tui.presentation.session_list import SessionSearch, last_used
from tianshu_tui.protocol.events import SessionsOffered
from tianshu_tui.protocol.ops import Answer
from tianshu_tui.protocol.sessions import SessionSummary
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import DIM, KEY, PLAIN
from tianshu_tui.widgets.keys import hint, hint_lines
from tianshu_tui.widgets.lines import Line, clip, indent, wrap
from tianshu_tui.widgets.page import is_cancel_key, is_key
from tianshu_tui.widgets.picker import Picker

PREVIEW_LINES = 7


class SessionPicker(Picker[SessionSummary]):
    noun = "session"
    list_share = 0.6

    def __init__(self, offered: SessionsOffered) -> None:
        super().__init__("Sessions", offered.sessions)
        self._offered = offered
        self._search = SessionSearch(offered.sessions)
        self.set_query(offered.query)

    def on_mount(self) -> None:
        self.run_worker(self._search.prepare, thread=True)

    def matching(self, query: str) -> Sequence[SessionSummary]:
        return self._search.matching(query)

    def footer(self, width: int) -> list[Line]:
        return hint_lines([(glyphs().arrows, "move"), (hint("send"), "open"), (hint("interrupt"), "close")], width)

    def process_key(self, key: events.Key) -> None:
        if is_cancel_key(key):
            self.answer(Answer(self._offered.request_id, None))
        elif is_key(key, "send") and self.matches:
            self.answer(Answer(self._offered.request_id, self.current.id))
        elif is_key(key, "pageUp", "pageDown"):
            self.move(self.rows_shown if is_key(key, "pageDown") else -self.rows_shown)
        else:
            super().process_key(key)

    def row(self, item: SessionSummary, width: int) -> tuple[str, str, str]:
        return "", item.title, "open now" if item.id == self._offered.current else last_used(item)

    def list_height(self, height: int) -> int:
        return height - min(PREVIEW_LINES, height // 2) - 1

    def preview(self, width: int, height: int) -> list[Line]:
        """Shows the end of the conversation or, during a search, the prompts that match."""
        session, words = self.current, self.search_text.casefold().split()
        facts = f" {glyphs().dot} ".join([session.id, pluralize(session.turns, "turn"), session.model])
        answer = indent(wrap([(session.answer, PLAIN)], width - 2), (f"{glyphs().answer} ", PLAIN))
        answer = answer[: height // 2] if session.answer else []
        matches = [prompt for prompt in session.prompts if any(word in prompt.casefold() for word in words)]
        prompts = [clip([(f"{glyphs().user} ", KEY), (prompt, PLAIN)], width) for prompt in matches or session.prompts]
        return [clip([(facts, DIM)], width), *prompts[-max(height - 1 - len(answer), 1) :], *answer]
