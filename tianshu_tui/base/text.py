"""Prepares text for display: escapes, shortens, counts and redacts it."""

import re
from collections.abc import Sequence

# Control characters other than tab and line feed, and invisible characters that reorder or hide text.
_UNSAFE_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)


def escape_controls(text: str) -> str:
    """Replaces each character that a terminal would act on or hide with its backslash escape."""
    return _UNSAFE_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Each run of spaces and line breaks becomes one space, and none is left at the ends."""
    return " ".join(text.split())


def shorten_line(text: str, length: int) -> str:
    """Puts the text on one line, and cuts it with an ellipsis if it is longer than `length`."""
    line = one_line(text[:1000])
    return line if len(line) <= length else f"{line[: length - 1]}…"


def percent(share: float | None) -> str:
    """Rounded down, so that a hit rate never reads better than its colour."""
    return "unknown" if share is None else f"{int(round(share * 100, 6))}%"


def pluralize(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def join_limited(names: Sequence[str], limit: int = 10) -> str:
    """Joins the first `limit` names with commas, and says how many more there are."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def redact_logins(text: str, replacement: str = "[redacted]") -> str:
    """Redacts the login of each URL. A name alone is often a token, and a password may hold @ or a space."""
    return re.sub(r"(?<=://)(?:[^/\s:]*:[^/\n]*|[^/\s]+)@", f"{replacement}@", text)


def without_password(url: str) -> str:
    """Removes the password from a URL. Over HTTP it removes the user name too, which is often a token."""
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", re.sub(r"(://[^/:@]*):.*@", r"\1@", url))
