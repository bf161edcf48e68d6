"""Steps through and searches the prompts that were sent before."""

from collections.abc import Sequence

from tianshu_tui.base.fuzzy import FuzzyMatcher
from tianshu_tui.base.text import one_line
from tianshu_tui.protocol.drafting import Completion

SEARCHED_CHARACTERS = 500
MAX_RESULTS = 50


class PromptHistory:
    def __init__(self) -> None:
        self._prompts: list[str] = []  # Newest first.
        self._index = -1  # The index -1 stands for the current draft.
        self._edits: dict[int, str] = {}
        self._search: tuple[FuzzyMatcher, dict[str, str]] | None = None

    def add_older(self, prompts: Sequence[str]) -> None:
        self._prompts, self._search = list(dict.fromkeys([*self._prompts, *reversed(prompts)])), None

    def add(self, text: str) -> None:
        self._prompts, self._search = list(dict.fromkeys([text, *self._prompts])), None
        self._index, self._edits = -1, {}

    def step(self, back: int, draft: str) -> str | None:
        """Returns the prompt `back` steps older, or None past either end. Edits are kept until a prompt is sent."""
        if not draft and self._index >= 0:  # The user cleared the draft, so stepping starts over.
            self._index = -1
            draft = self._edits.get(-1, "")
        if not -1 <= self._index + back < len(self._prompts):
            return None
        self._edits[self._index] = draft
        self._index += back
        return self._edits[self._index] if self._index in self._edits else self._prompts[self._index]

    def search(self, query: str, width: int) -> list[Completion]:
        """Returns the prompts that contain all the words, newest first, or else fuzzy matches."""
        if self._search is None:
            by_line: dict[str, str] = {}
            for prompt in self._prompts:
                by_line.setdefault(one_line(prompt[:SEARCHED_CHARACTERS]), prompt)
            self._search = FuzzyMatcher(by_line), by_line
        matcher, by_line = self._search
        words = query.lower().split()
        exact = [line for line in by_line if all(word in line.lower() for word in words)][:MAX_RESULTS]
        found = {line: _match_positions(line, words) for line in exact} or dict(matcher.best(query, MAX_RESULTS))
        return [_excerpt(line, marks, width, by_line[line]) for line, marks in found.items()]


def _match_positions(line: str, words: list[str]) -> tuple[int, ...]:
    starts = ((line.lower().find(word), word) for word in words)
    return tuple(sorted(at for start, word in starts for at in range(start, start + len(word))))


def _excerpt(line: str, marks: tuple[int, ...], width: int, prompt: str) -> Completion:
    """Cuts the line shortly after its last match, so that the match is visible in a menu row."""
    return Completion(line[: max(width, marks[-1] + width // 4 if marks else 0)], marks, written=prompt)
