"""The `hooks` setting, in Claude Code's shape."""

import re
from collections.abc import Container
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from tianshu_tui.base.parsing import NonBlank
from tianshu_tui.config.section import ConfigSection

DEFAULT_TIMEOUT_SECONDS = 60
MAX_TIMEOUT_SECONDS = 24 * 3600


class HookEntry(ConfigSection):
    command: NonBlank
    """The hook runs this shell command."""
    type: Literal["command"] = "command"
    """Only commands are supported."""
    timeout: float = Field(default=DEFAULT_TIMEOUT_SECONDS, gt=0, le=MAX_TIMEOUT_SECONDS)
    """The command is stopped after this many seconds."""


class HookGroup(ConfigSection):
    hooks: tuple[HookEntry, ...]
    """These hooks run when the matcher fits."""
    matcher: str = ""
    """These names, or this regular expression, choose the tools or causes. An empty matcher fits all."""

    @model_validator(mode="after")
    def _check_matcher(self) -> Self:
        try:
            matcher_pattern(self.matcher)
        except re.error as error:
            raise ValueError(f"matcher is neither names, as in Edit|Write, nor a regex ({error})") from None
        return self


class HookSettings(ConfigSection):
    model_config = ConfigDict(alias_generator=to_pascal)

    session_start: tuple[HookGroup, ...] = ()
    """These run before the first request after a start, a rewind or a compaction."""
    user_prompt_submit: tuple[HookGroup, ...] = ()
    """These run before a prompt is sent."""
    pre_tool_use: tuple[HookGroup, ...] = ()
    """These run before a tool call."""
    post_tool_use: tuple[HookGroup, ...] = ()
    """These run after a tool call that succeeded."""
    pre_compact: tuple[HookGroup, ...] = ()
    """These run before a compaction."""
    stop: tuple[HookGroup, ...] = ()
    """These run when the model has finished."""

    @property
    def groups(self) -> list[tuple[str, HookGroup]]:
        return [(to_pascal(name), group) for name, groups in self for group in groups]


EVENTS = tuple(map(to_pascal, HookSettings.model_fields))


def matcher_pattern(matcher: str, exact: Container[str] = ()) -> re.Pattern[str]:
    """Compiles a matcher for `search`. Plain names match whole, ignoring case unless in `exact`; the rest is regex."""
    if re.fullmatch(r"[\w\s|,-]+", matcher) and (names := re.findall(r"[\w-]+", matcher)):
        choices = (name if name in exact else f"(?i:{name})" for name in names)
        return re.compile(f"^(?:{'|'.join(choices)})$")
    return re.compile("" if matcher.strip() in ("", "*") else matcher)
