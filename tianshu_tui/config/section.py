"""The base of every part of the config."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError


class Section(BaseModel):
    # Unknown keys are kept so that the loader can warn about them.
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", frozen=True, defer_build=True)


SectionT = TypeVar("SectionT", bound=Section)


def validated(kind: type[SectionT], data: Json, file: Path | str) -> SectionT:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        faults = "; ".join(_worded(fault["loc"], fault["msg"]) for fault in error.errors()[:5])
        raise TianshuError(f"{file}: {faults}.") from None


def _worded(place: tuple[int | str, ...], message: str) -> str:
    return f"{'.'.join(map(str, place))}: {message}" if place else message.removeprefix("Value error, ")
