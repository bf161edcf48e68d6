"""Encodes values as compact JSON."""

import json

from msgspec import to_builtins

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=to_builtins)


def dumps(value: object) -> bytes:
    """Compact UTF-8 JSON on one line. A lone surrogate, which no provider accepts, becomes a question mark."""
    return _ENCODER.encode(value).encode(errors="replace")
