"""Fuzzy matching, for every list that narrows as the user types."""

import heapq
import re
from collections.abc import Iterable
from typing import NamedTuple

_RANKED = 1_000  # Of the matches of one kind, only the shortest are compared closely.


class Hit(NamedTuple):
    text: str
    marks: tuple[int, ...]  # Where the typed characters are.


class Matcher:
    """Finds the texts that hold the typed characters in order, whatever their case. Spaces in a query are skipped."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)
        self._folded = [_fold(text) for text in self._texts]
        self._last = ("", list(range(len(self._texts))))

    def best(self, query: str, limit: int) -> list[Hit]:
        """Equally good ones keep their order."""
        query = _fold(query).replace(" ", "")
        if not query:
            return [Hit(text, ()) for text in self._texts[:limit]]
        folded, found = self._folded, self._matching(query)
        if len(found) > _RANKED:
            whole = [index for index in found if query in folded[index]]
            named = [index for index in whole if query in folded[index][_name_start(folded[index]) :]]
            enough = next(kind for kind in (named, whole, found) if len(kind) >= limit or kind is found)
            found = sorted({*whole[: limit * (enough is found)], *named[:limit], *self._shortest(enough)})
        placed = heapq.nsmallest(limit, ((*_place(query, folded[index]), index) for index in found), key=lambda p: p[0])
        return [Hit(self._texts[index], marks) for _, marks, index in placed]

    def _shortest(self, indexes: list[int]) -> list[int]:
        return sorted(indexes, key=lambda index: len(self._folded[index]))[:_RANKED]

    def _matching(self, query: str) -> list[int]:
        """A query that extends the last one looks only at what that one found."""
        before, among = self._last
        holds = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match
        folded = self._folded
        found = [index for index in (among if query.startswith(before) else range(len(folded))) if holds(folded[index])]
        self._last = (query, found)
        return found


def _fold(text: str) -> str:
    """Keeps every character's place."""
    return text.replace("İ", "i").lower()


def _name_start(text: str) -> int:
    return text.rfind("/", 0, -1) + 1


def _place(query: str, text: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A cost, and the marks. Fewer pieces cost less, then a match in a path's last name, then one at a word's start."""
    name = _name_start(text)
    marks = _marks(query, text, name) or _marks(query, text, 0)
    starts = [at for number, at in enumerate(marks) if not number or marks[number - 1] != at - 1]
    inside_words = sum(at > 0 and text[at - 1].isalnum() for at in starts)
    return (len(starts) + inside_words, marks[0] < name, marks[0] not in (0, name), len(text)), marks


def _marks(query: str, text: str, start: int) -> tuple[int, ...]:
    """Takes the longest run each time that leaves room for the rest. Empty if there is no match."""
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
