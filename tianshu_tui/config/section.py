"""The base of every part of the config."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, to_builtins

from tianshu_tui.base.parsing import parse
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

T = TypeVar("T")
WebAddress = Annotated[str, Meta(pattern=r"^https?://\S+$", examples=["https://example.com"])]


class Section(Value, rename="camel"):
    def as_json(self) -> Json:
        """As a person would write it: without what is unset."""
        data: Json = _without_nulls(to_builtins(self))
        return data


def validated(kind: type[T], data: Json, file: Path | str) -> T:
    try:
        return parse(kind, data)
    except ValueError as error:
        raise TianshuError(f"{file}: {error}.") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return list(map(_without_nulls, value)) if isinstance(value, tuple | list) else value
