"""The list of a folder's sessions, which narrows as the user types."""

from textual import events

from tianshu_tui.protocol.events import SessionsOffered
from tianshu_tui.protocol.ops import Answer
from tianshu_tui.protocol.sessions import SessionSearch, SessionSummary
from tianshu_tui.protocol.text import counted
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import DIM, KEY, PLAIN
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.lines import Line, clip, indent, spread, width_of, wrap
from tianshu_tui.widgets.page import WIDE_COLUMNS, Page, cancels, edited, field, is_key, key_hints, rule, side_by_side

PREVIEW_LINES = 7


class SessionPicker(Page):
    def __init__(self, offered: SessionsOffered) -> None:
        super().__init__("Sessions")
        self._offered = offered
        self._search = SessionSearch(offered.sessions)
        self._listed = 1
        self._current = self._top = 0
        self._look_for(offered.query)

    def on_mount(self) -> None:
        self.run_worker(self._search.prepare, thread=True)

    def standing(self) -> str:
        return f"{len(self._found):,} of {len(self._offered.sessions):,}"

    def body(self, width: int, height: int) -> list[Line]:
        search = [field("Search:", self._query, width), []]
        height -= len(search)
        if not self._found:
            return [*search, clip([("No session holds all of these words.", DIM)], width)]
        if width >= WIDE_COLUMNS:
            left = width * 3 // 5
            return search + side_by_side(self._list(left, height), self._preview(width - left - 3, height), left)
        preview = min(PREVIEW_LINES, height // 2)
        return [*search, *self._list(width, height - preview - 1), rule(width), *self._preview(width, preview)]

    def footer(self, width: int) -> list[Line]:
        return key_hints([(glyphs().arrows, "move"), (hint("send"), "open"), (hint("interrupt"), "close")], width)

    def press(self, key: events.Key) -> None:
        steps = {"previous": -1, "next": 1, "pageUp": -self._listed, "pageDown": self._listed}
        if cancels(key):
            self.answer(Answer(self._offered.request_id, None))
        elif is_key(key, "send") and self._found:
            self.answer(Answer(self._offered.request_id, self._found[self._current].id))
        elif (query := edited(self._query, key)) != self._query:
            self._look_for(query)
        else:
            self.move(sum(step for name, step in steps.items() if is_key(key, name)))

    def move(self, steps: int) -> None:
        self._current = max(min(self._current + steps, len(self._found) - 1), 0)

    def paste(self, text: str) -> None:
        self._look_for(self._query + text)

    def _look_for(self, query: str) -> None:
        self._query, self._found = query, self._search.matching(query)
        self._current = self._top = 0

    def _list(self, width: int, height: int) -> list[Line]:
        self._listed = height = max(height, 1)
        self._top = max(min(self._top, self._current), self._current - height + 1)
        lines = [self._row(session, width) for session in self._found[self._top : self._top + height]]
        return lines + [[]] * (height - len(lines))

    def _row(self, session: SessionSummary, width: int) -> Line:
        current = session is self._found[self._current]
        when = clip([(" open now" if session.id == self._offered.current else f" {session.when}", DIM)], width)
        title = (f"{glyphs().pointer if current else ' '} {session.title}", KEY if current else PLAIN)
        return spread(clip([title], width - width_of(when)), when, width)

    def _preview(self, width: int, height: int) -> list[Line]:
        """The end of the conversation or, during a search, the prompts that it found."""
        session, words = self._found[self._current], self._query.casefold().split()
        facts = f" {glyphs().dot} ".join([session.id, counted(session.turns, "turn"), session.model])
        answer = indent(wrap([(session.answer, PLAIN)], width - 2), (f"{glyphs().answer} ", PLAIN))
        answer = answer[: height // 2] if session.answer else []
        found = [prompt for prompt in session.prompts if any(word in prompt.casefold() for word in words)]
        prompts = [clip([(f"{glyphs().user} ", KEY), (prompt, PLAIN)], width) for prompt in found or session.prompts]
        return [clip([(facts, DIM)], width), *prompts[-max(height - 1 - len(answer), 1) :], *answer]
