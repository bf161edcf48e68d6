"""Checking JSON that a person or a model wrote against one of our types."""

from collections.abc import Iterator
from enum import StrEnum
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, ValidationError

T = TypeVar("T")

PositiveInt = Annotated[int, Meta(gt=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
NonBlank = Annotated[str, Meta(pattern=r"\S")]


def parse(kind: type[T], data: object) -> T:
    """A quoted number counts as a number. Raises `ValueError`, naming the key at fault."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except ValidationError as error:
        # Its own account of the place leaves out the keys of a mapping.
        keys, wanted = _fault(kind, data)
        problem = str(error).partition(" - at `")[0]
        if choices := _choices(wanted):
            problem += f". Write one of {', '.join(choices)}"
        if example := _example(wanted):
            problem = f"{problem.partition(' matching regex')[0]}, such as {example}"
        raise ValueError(f"{'.'.join(keys)}: {problem}" if keys else problem) from None


def unknown_keys(kind: Any, data: object) -> Iterator[str]:
    """With dots between their levels. `parse` ignores them unless the type forbids that."""
    for key, part_kind, part in _parts(kind, data):
        yield from [key] if part_kind is None else (f"{key}.{rest}" for rest in unknown_keys(part_kind, part))


def _fault(kind: Any, data: object) -> tuple[list[str], Any]:
    """The keys that lead to the value at fault, and the type that it should have."""
    for key, part_kind, part in _parts(kind, data):
        try:
            msgspec.convert(part, part_kind or Any, strict=False)
        except ValidationError:
            keys, wanted = _fault(part_kind, part)
            return [key, *keys], wanted
    return [], kind


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) in (Annotated, Union, UnionType):
        return [choice for part in get_args(kind) for choice in _choices(part)]
    if get_origin(kind) is Literal:
        return list(map(str, get_args(kind)))
    return [member.value for member in kind] if isinstance(kind, type) and issubclass(kind, StrEnum) else []


def _example(kind: Any) -> str:
    """It stands in for a pattern, which tells a person little."""
    if isinstance(kind, Meta):
        return kind.examples[0] if kind.examples else ""
    is_wrapped = get_origin(kind) in (Annotated, Union, UnionType)
    return next(filter(None, map(_example, get_args(kind))), "") if is_wrapped else ""


def _parts(kind: Any, data: object) -> list[tuple[str, Any, object]]:
    """The key, type and value of each member. A key that the type does not have gets no type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Union, UnionType):
        return _parts(arguments[0], data)
    if isinstance(data, dict) and isinstance(kind, type) and issubclass(kind, Struct):
        kinds = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        return [(key, kinds.get(key), part) for key, part in data.items()]
    if isinstance(data, dict) and origin is dict:
        return [(key, arguments[1], part) for key, part in data.items()]
    if isinstance(data, list) and origin in (list, tuple):
        return [(str(index), arguments[0], part) for index, part in enumerate(data)]
    return []
