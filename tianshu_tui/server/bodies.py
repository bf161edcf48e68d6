"""Our values, in requests and answers."""

from typing import Any, TypeVar, overload

from fastapi import HTTPException, Response
from msgspec import DecodeError
from msgspec.json import decode

from tianshu_tui.base.compact_json import dumps

T = TypeVar("T")


@overload
def parsed(body: bytes, kind: type[T]) -> T: ...
@overload
def parsed(body: bytes, kind: Any, name: str) -> Any: ...
def parsed(body: bytes, kind: Any, name: str = "") -> Any:
    """A union needs a name."""
    try:
        return decode(body, type=kind)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(422, f"That is not a {name or kind.__name__.lower()}: {error}.") from None


def as_json(value: object, status: int = 200) -> Response:
    return Response(dumps(value), status, {"Cache-Control": "no-store"}, "application/json")
