"""Recognizes files that a program wrote, such as lock files and bundles."""

import re

_NAME = re.compile(r"[.-](lock|lockb|lockfile|sum|map|snap|resolved)$|[.-](lock|min|shrinkwrap)\.\w+$")
_HEADER = re.compile(rb"(?im)^\W+.*(@generated|\bgenerated\b.*\bdo not edit|\bauto\w*[ -]?generated (by|from))")
_HEADER_BYTES = 400


def is_generated(name: str, content: bytes) -> bool:
    return bool(_NAME.search(name) or _HEADER.search(content[:_HEADER_BYTES]))
