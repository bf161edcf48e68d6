"""Validates the JSON that a person or a model wrote, with pydantic.

pydantic is slow to import, so the app's first frame and the drawing of a session's history must not import this module.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_core import ErrorDetails

# These replace the messages of pydantic's that speak of Python's types rather than JSON's.
_MESSAGES = {
    "dict_type": "Input should be an object, in braces",
    "model_type": "Input should be an object, in braces",
    "list_type": "Input should be a list, in brackets",
    "tuple_type": "Input should be a list, in brackets",
    "string_type": "Input should be text, in quotes",
    "too_short": "The list's length should be at least {min_length}",
    "too_long": "The list's length should be at most {max_length}",
    "extra_forbidden": "Unknown key",
    "value_error": "{error}",
}


class InputModel(BaseModel):
    """The base of our pydantic models. Each builds its validator at first use, because a run needs only a few."""

    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True, regex_engine="python-re")

    @field_validator("*", mode="wrap")
    @classmethod
    def _coerce(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """Adjusts pydantic's conversions: models write a quoted "null" for none, and `"maxTurns": true` is not 1."""
        try:
            result = validate(value)
        except ValidationError:
            if value != "null":
                raise
            return validate(None)
        if isinstance(value, bool) and type(result) in (int, float):
            raise ValueError("Input should be a number, not true or false")
        return result


ModelT = TypeVar("ModelT", bound=InputModel)


def matching(pattern: str, expected: str) -> AfterValidator:
    """Checks a string against a pattern. The error says what is `expected`, because a pattern tells a person little."""

    def check(text: str) -> str:
        if not re.search(pattern, text):
            raise ValueError(f"Input should be {expected}")
        return text

    return AfterValidator(check)


NonBlank = Annotated[str, matching(r"\S", "text that is not blank")]


def parse(model: type[ModelT], data: object) -> ModelT:
    """A quoted number counts as a number. The `ValueError` names the key at fault, but no value: it may be secret."""
    try:
        return model.model_validate(data, by_name=False)  # Only code may use a field's Python name as its key.
    except ValidationError as failure:
        # A misspelt key is also a missing one, and the misspelling is the more useful of the two to report.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    message = _MESSAGES[error["type"]].format(**error.get("ctx", {})) if error["type"] in _MESSAGES else error["msg"]
    path = ".".join(_keys_to(error, data))
    raise ValueError(f"{path}: {message}" if path else message)


def unknown_keys(model: type[InputModel], data: object) -> list[str]:
    """Returns the dotted path of each key that `parse` ignores."""
    try:
        model.model_validate(data, by_name=False, extra="forbid")
    except ValidationError as failure:
        return [".".join(_keys_to(error, data)) for error in failure.errors() if error["type"] == "extra_forbidden"]
    return []


def _keys_to(error: ErrorDetails, data: Any) -> Iterator[str]:
    """pydantic's location also names the member of a union that it tried, which is no key of the data."""
    for key in error["loc"]:
        with suppress(LookupError, TypeError):
            data = data[key]
            yield str(key)
    if error["type"] == "missing":
        yield str(error["loc"][-1])
