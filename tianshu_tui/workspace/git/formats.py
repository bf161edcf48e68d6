"""How git writes file modes, lists of names, and names in a diff."""

import os
import re
from collections.abc import Collection

REGULAR, EXECUTABLE, LINK = "100644", "100755", "120000"
_QUOTED = re.compile(r'"([^\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*"')


def split_names(listing: bytes) -> list[str]:
    """Splits the output of a command that was given `-z`."""
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


def join_lines(texts: Collection[str], end: str = "\n") -> bytes:
    return os.fsencode(end.join([*texts, ""]))


def unquote_name(name: str) -> str:
    """Git quotes an unusual name as C does, with its bytes in octal. Any other name is returned as it is."""
    if not _QUOTED.fullmatch(name):
        return name
    return os.fsdecode(name[1:-1].encode(errors="replace").decode("unicode_escape").encode("latin-1"))
