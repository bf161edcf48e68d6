"""The base of every part of the config."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Section(BaseModel):
    # Unknown keys are kept so that the loader can warn about them.
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", frozen=True, defer_build=True)
