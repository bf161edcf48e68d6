"""Splits text into word stems for keyword matching. Chinese is split into overlapping pairs of characters."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])|(?=([\u4e00-\u9fff]{2}))")


def word_stems(text: str) -> set[str]:
    words = {(match[0] or match[1]).lower() for match in _WORD.finditer(text)}
    return {re.sub(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$", "", word) for word in words}
