"""The `hooks` setting, in Claude Code's shape."""

import re
from typing import Literal

from pydantic import ConfigDict, Field, field_validator
from pydantic.alias_generators import to_pascal

from tianshu_tui.config.section import Section

DEFAULT_SECONDS = 60


class HookEntry(Section):
    type: Literal["command"] = "command"
    command: str = Field(pattern=r"\S")
    timeout: float = Field(default=DEFAULT_SECONDS, gt=0, allow_inf_nan=False)


class HookGroup(Section):
    matcher: str = ""
    hooks: tuple[HookEntry, ...]

    @field_validator("matcher")
    @classmethod
    def _compiles(cls, matcher: str) -> str:
        try:
            matcher_pattern(matcher)
        except re.error as error:
            raise ValueError(f"it is neither names, as in Edit|Write, nor a regular expression ({error})") from None
        return matcher


class HookSettings(Section):
    model_config = ConfigDict(alias_generator=to_pascal)

    session_start: tuple[HookGroup, ...] = ()
    user_prompt_submit: tuple[HookGroup, ...] = ()
    pre_tool_use: tuple[HookGroup, ...] = ()
    post_tool_use: tuple[HookGroup, ...] = ()
    pre_compact: tuple[HookGroup, ...] = ()
    stop: tuple[HookGroup, ...] = ()

    @property
    def groups(self) -> list[tuple[str, HookGroup]]:
        return [(to_pascal(name), group) for name in HookSettings.model_fields for group in getattr(self, name)]


EVENTS = tuple(map(to_pascal, HookSettings.model_fields))


def matcher_pattern(matcher: str) -> re.Pattern[str]:
    """To search a name with. Plain names match exactly; anything else is a regular expression."""
    if re.fullmatch(r"[\w\s|,-]+", matcher) and (names := re.findall(r"[\w-]+", matcher)):
        return re.compile(f"^(?:{'|'.join(names)})$")
    return re.compile("" if matcher.strip() in ("", "*") else matcher)
