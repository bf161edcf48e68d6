"""Fuzzy matching, for every list that narrows as the user types."""

import heapq
import re
from collections.abc import Iterable
from typing import NamedTuple

_MAX_SCORED = 1_000  # Scoring is slow, so of more matches than this only the shortest are scored.


class FuzzyMatch(NamedTuple):
    text: str
    marks: tuple[int, ...]  # The indexes of the matched characters.


class FuzzyMatcher:
    """Finds the texts that hold the typed characters in order, whatever their case. Spaces in a query are skipped."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)
        self._lowered = [_lower(text) for text in self._texts]
        self._previous = ("", list(range(len(self._texts))))

    def best(self, query: str, limit: int) -> list[FuzzyMatch]:
        """Returns the best matches first. Texts with the same score keep their order."""
        query = _lower(query).replace(" ", "")
        if not query:
            return [FuzzyMatch(text, ()) for text in self._texts[:limit]]
        lowered, found = self._lowered, self._matching(query)
        if len(found) > _MAX_SCORED:
            exact = [index for index in found if query in lowered[index]]
            in_name = [index for index in exact if query in lowered[index][_basename_start(lowered[index]) :]]
            pool = next(tier for tier in (in_name, exact, found) if len(tier) >= limit or tier is found)
            found = sorted({*exact[: limit * (pool is found)], *in_name[:limit], *self._shortest(pool)})
        scored = ((*_score(query, lowered[index]), index) for index in found)
        best = heapq.nsmallest(limit, scored, key=lambda match: match[0])
        return [FuzzyMatch(self._texts[index], marks) for _, marks, index in best]

    def _shortest(self, indexes: list[int]) -> list[int]:
        return sorted(indexes, key=lambda index: len(self._lowered[index]))[:_MAX_SCORED]

    def _matching(self, query: str) -> list[int]:
        """Returns the indexes of all matches. A query that extends the previous one searches only its results."""
        last_query, last_found = self._previous
        matches = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match
        candidates = last_found if query.startswith(last_query) else range(len(self._lowered))
        found = [index for index in candidates if matches(self._lowered[index])]
        self._previous = (query, found)
        return found


def _lower(text: str) -> str:
    """Lowers the case without changing the length: `lower` alone turns İ into two characters."""
    return text.replace("İ", "i").lower()


def _basename_start(text: str) -> int:
    return text.rfind("/", 0, -1) + 1


def _score(query: str, text: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns a cost and the matched indexes. It favours few pieces, then a path's last part, then a word's start."""
    name = _basename_start(text)
    marks = _match_indexes(query, text, name) or _match_indexes(query, text, 0)
    starts = [at for number, at in enumerate(marks) if not number or marks[number - 1] != at - 1]
    inside_words = sum(at > 0 and text[at - 1].isalnum() for at in starts)
    return (len(starts) + inside_words, marks[0] < name, marks[0] not in (0, name), len(text)), marks


def _match_indexes(query: str, text: str, start: int) -> tuple[int, ...]:
    """Matches greedily, taking the longest run that still lets the rest match. Empty if there is no match."""
    latest, end = [], len(text)
    for letter in reversed(query):
        if (end := text.rfind(letter, start, end)) < 0:
            return ()
        latest.append(end)
    latest.reverse()
    marks: list[int] = []
    while (done := len(marks)) < len(query):
        for end in range(len(query), done, -1):
            if (at := text.find(query[done:end], start, latest[end - 1] + 1)) >= 0:
                marks += range(at, start := at + end - done)
                break
    return tuple(marks)
