"""Splits code or a query into the words that are indexed."""

import re
from functools import lru_cache

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Chinese, Japanese and Korean.
_TOKEN = re.compile(f"[{_CJK}]+|[^\\W{_CJK}]+")
_ASCII_GAPS = re.sub(rb"\W", b" ", bytes(range(256)))  # Finds the same tokens in a fraction of the time.
_IS_CJK = re.compile(f"[{_CJK}]")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_MAX_NAME_CHARACTERS = 80  # Anything longer is data.


def words(text: str) -> str:
    """Joins the words with spaces. `parseURL` and `parse_url` both give `parse url parseurl`."""
    tokens = text.encode().translate(_ASCII_GAPS).decode().split() if text.isascii() else _TOKEN.findall(text)
    return " ".join(map(_split, tokens))


@lru_cache(maxsize=2**15)
def _split(token: str) -> str:
    if _IS_CJK.match(token):
        # Most Chinese words have two characters, so overlapping pairs find them without a dictionary.
        return " ".join([*token, *(token[at : at + 2] for at in range(len(token) - 1))])
    if len(token) > _MAX_NAME_CHARACTERS:
        return ""
    parts = _PART.findall(token)
    return " ".join([*parts, "".join(parts)] if len(parts) > 1 else parts).lower()
