"""Walking and searching the prompts that were sent before."""

from collections.abc import Sequence

from tianshu_tui.base.fuzzy import Matcher
from tianshu_tui.base.text import one_line
from tianshu_tui.protocol.drafting import Completion

SEARCHED_CHARACTERS = 500
FOUND = 50


class History:
    def __init__(self) -> None:
        self._prompts: list[str] = []  # Newest first.
        self._at = -1  # The draft's own place is before the newest.
        self._edits: dict[int, str] = {}
        self._search: tuple[Matcher, dict[str, str]] | None = None

    def add_older(self, prompts: Sequence[str]) -> None:
        self._prompts, self._search = list(dict.fromkeys([*self._prompts, *reversed(prompts)])), None

    def add(self, text: str) -> None:
        self._prompts, self._search = list(dict.fromkeys([text, *self._prompts])), None
        self._at, self._edits = -1, {}

    def step(self, back: int, draft: str) -> str | None:
        """None at either end. What was typed at each place waits there until something is sent."""
        if not draft and self._at >= 0:  # It was cleared, so the walk starts over.
            self._at = -1
            draft = self._edits.get(-1, "")
        if not -1 <= self._at + back < len(self._prompts):
            return None
        self._edits[self._at] = draft
        self._at += back
        return self._edits[self._at] if self._at in self._edits else self._prompts[self._at]

    def search(self, query: str, width: int) -> list[Completion]:
        """Those that hold all the words, newest first; failing that, those that hold the letters."""
        if self._search is None:
            by_line: dict[str, str] = {}
            for prompt in self._prompts:
                by_line.setdefault(one_line(prompt[:SEARCHED_CHARACTERS]), prompt)
            self._search = Matcher(by_line), by_line
        matcher, by_line = self._search
        words = query.lower().split()
        whole = [line for line in by_line if all(word in line.lower() for word in words)][:FOUND]
        found = {line: _marks(line, words) for line in whole} or dict(matcher.best(query, FOUND))
        return [_excerpt(line, marks, width, by_line[line]) for line, marks in found.items()]


def _marks(line: str, words: list[str]) -> tuple[int, ...]:
    starts = ((line.lower().find(word), word) for word in words)
    return tuple(sorted(at for start, word in starts for at in range(start, start + len(word))))


def _excerpt(line: str, marks: tuple[int, ...], width: int, prompt: str) -> Completion:
    """Ends soon enough after the last mark that a menu's row shows it."""
    return Completion(line[: max(width, marks[-1] + width // 4 if marks else 0)], marks, written=prompt)
