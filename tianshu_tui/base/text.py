"""Text as it is shown: safe, on one line, or as a figure."""

import re
from collections.abc import Sequence

# Control characters but tab and line feed, and the invisible ones that reorder or hide their neighbours.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


def inert(text: str) -> str:
    """The same text, with whatever a terminal would act on or hide written out as an escape."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Each run of spaces and line breaks becomes one space, and none is left at the ends."""
    return " ".join(text.split())


def gist(text: str, length: int) -> str:
    """Its beginning on one line, with an ellipsis if that is too long."""
    line = one_line(text[:1000])
    return line if len(line) <= length else f"{line[: length - 1]}…"


def percent(share: float | None) -> str:
    """Rounded down, so that a hit rate never reads better than its colour."""
    return "unknown" if share is None else f"{int(round(share * 100, 6))}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 10) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def without_logins(text: str, stand_in: str = "[redacted]") -> str:
    """Of the URLs in it. A name alone is often a token, and a password may hold an @ or a space."""
    return re.sub(r"(?<=://)(?:[^/\s:]*:[^/\n]*|[^/\s]+)@", f"{stand_in}@", text)


def without_password(repo: str) -> str:
    """Over HTTP, the user's name is often a token."""
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", re.sub(r"(://[^/:@]*):.*@", r"\1@", repo))
