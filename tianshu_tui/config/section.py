"""The base class of every part of the config."""

from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from tianshu_tui.base.parsing import InputModel, ModelT, matching, parse
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

WebAddress = Annotated[str, matching(r"^https?://\S+$", "a web address, such as https://example.com")]


class ConfigSection(InputModel):
    """In a file its keys are in camel case, and unknown ones are ignored.

    The string below a field is its meaning, which `scripts/update_reference.py` copies into the manual.
    """

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    def as_json(self) -> Json:
        """Returns the section as a person would write it, without what is unset."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def validated(model: type[ModelT], data: Json, file: Path | str) -> ModelT:
    try:
        return parse(model, data)
    except ValueError as error:
        raise TianshuError(f"{file}: {error}.") from None
