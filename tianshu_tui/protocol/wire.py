"""Entries, events and ops as JSON objects, tagged by `type` with their class name in snake case."""

import json
import re
from dataclasses import fields
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter

from tianshu_tui.protocol.entries import Entry, Json
from tianshu_tui.protocol.events import Event


def dumps(value: object) -> bytes:
    """Compact UTF-8 JSON on one line. A lone surrogate, which no provider accepts, becomes a question mark."""
    return _ENCODER.encode(value).encode(errors="replace")


def to_wire(value: Event) -> Json:
    return _encode(value)


def entry_from_wire(data: Json) -> Entry:
    """Raises `KeyError` for an unknown type, `ValueError` for wrong fields."""
    if "messages" in data:
        data = {**data, "messages": [entry_from_wire(message) for message in data["messages"]]}
    entry: Entry = _adapter(_ENTRY_TYPES[data["type"]]).validate_python(data)
    return entry


def _encode(value: Any) -> Json:
    data = {field.name: getattr(value, field.name) for field in fields(value)}
    kind: type = type(value)
    return {"type": _tag(kind), **data} if kind in _EVENT_TYPES else data


@cache
def _tag(kind: type) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_encode)
_ENTRY_TYPES = {_tag(kind): kind for kind in get_args(Entry)}
_EVENT_TYPES = frozenset(get_args(Event))
