"""Decodes request bodies and encodes responses, with msgspec."""

from typing import Any, TypeVar, overload

from fastapi import HTTPException, Response
from msgspec import DecodeError
from msgspec.json import decode

from tianshu_tui.base.compact_json import dumps

T = TypeVar("T")


@overload
def parse_body(body: bytes, kind: type[T]) -> T: ...
@overload
def parse_body(body: bytes, kind: Any, name: str) -> Any: ...
def parse_body(body: bytes, kind: Any, name: str = "") -> Any:
    """`name` is for the error message. A union type has none of its own, so it must be given."""
    try:
        return decode(body, type=kind)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(422, f"That is not a {name or kind.__name__.lower()}: {error}.") from None


def json_response(value: object, status: int = 200) -> Response:
    return Response(dumps(value), status, {"Cache-Control": "no-store"}, "application/json")
