"""The `hooks` setting, in Claude Code's shape."""

import re
from collections.abc import Container
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple

from tianshu_tui.base.parsing import NonBlank
from tianshu_tui.config.section import Section

DEFAULT_SECONDS = 60
LONGEST_SECONDS = 24 * 3600


class HookEntry(Section):
    command: NonBlank
    type: Literal["command"] = "command"
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_SECONDS)] = DEFAULT_SECONDS


class HookGroup(Section):
    hooks: tuple[HookEntry, ...]
    matcher: str = ""

    def __post_init__(self) -> None:
        try:
            matcher_pattern(self.matcher)
        except re.error as error:
            raise ValueError(f"matcher is neither names, as in Edit|Write, nor a regex ({error})") from None


class HookSettings(Section, rename="pascal"):
    session_start: tuple[HookGroup, ...] = ()
    user_prompt_submit: tuple[HookGroup, ...] = ()
    pre_tool_use: tuple[HookGroup, ...] = ()
    post_tool_use: tuple[HookGroup, ...] = ()
    pre_compact: tuple[HookGroup, ...] = ()
    stop: tuple[HookGroup, ...] = ()

    @property
    def groups(self) -> list[tuple[str, HookGroup]]:
        return [(event, group) for event, groups in zip(EVENTS, astuple(self), strict=True) for group in groups]


EVENTS = HookSettings.__struct_encode_fields__


def matcher_pattern(matcher: str, exact: Container[str] = ()) -> re.Pattern[str]:
    """To search a name with. Plain names match whole, and in any case unless `exact`; all else is a regex."""
    if re.fullmatch(r"[\w\s|,-]+", matcher) and (names := re.findall(r"[\w-]+", matcher)):
        choices = (name if name in exact else f"(?i:{name})" for name in names)
        return re.compile(f"^(?:{'|'.join(choices)})$")
    return re.compile("" if matcher.strip() in ("", "*") else matcher)
