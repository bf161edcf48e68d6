"""Takes out of the engine's messages the advice that only works in the terminal app, which a task's owner lacks."""

import re

from msgspec.structs import replace

from tianshu_tui.engine.commands.router import BUILT_IN_NAMES
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.events import Announced, EngineClosed, Event

_COMMAND = rf"/(?:{'|'.join(BUILT_IN_NAMES)})|--(?:max-turns|trust|new|local)|tianshu config"
# It matches from the clause that names a command to the end of that sentence. A line's first clause gives the cause.
_ADVICE = re.compile(rf"[.,;] (?:(?![.,;] ).)*?(?<=[ `])(?:{_COMMAND})(?![\w/-]|\.\w).*?(?=\.\s|\.?$)", re.MULTILINE)


def for_task_owner(event: Event) -> Event:
    match event:
        case TurnEnded():
            return replace(event, reason=without_commands(event.reason))
        case Announced(is_markdown=False):
            return replace(event, text=without_commands(event.text))
        case EngineClosed():
            return replace(event, error=without_commands(event.error))
    return event


def without_commands(message: str) -> str:
    return _ADVICE.sub("", message)
