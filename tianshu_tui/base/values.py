"""The bases of our immutable values. A dataclass takes twenty times as long to define, which start-up would feel."""

import re
from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True):
    pass


class Tagged(Value, tag=lambda name: re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()):
    """As JSON it carries a `type`: its class name in snake case."""
