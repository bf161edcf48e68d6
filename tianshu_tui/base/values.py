"""Base classes for immutable values. They use msgspec, since dataclasses take twenty times as long to define."""

import re
from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True):
    pass


class Tagged(Value, tag=lambda name: re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()):
    """A value whose JSON has a `type` key, which holds the class name in snake case."""
