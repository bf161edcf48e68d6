"""Makes the messages that a provider has refused plainer."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from tianshu_tui.protocol.entries import Message, Notice, Reply, Simplified, ToolCall, ToolResult, UserMessage

_NO_IMAGE = "\n[An image was left out: the provider refused it.]"
_NO_TEXT = "[Left out: the provider refused this text.]"


def simplified(messages: Sequence[Message], change: Simplified) -> list[Message]:
    first, places = min(change.places), set(change.places)
    plainer = [_without(change.part, it) if place in places else it for place, it in enumerate(messages)]
    # A signature covers all that came before its reasoning, so the later ones no longer hold.
    plainer[first:] = [replace(it, native=()) if isinstance(it, Reply) else it for it in plainer[first:]]
    return plainer


def _without(part: str, message: Message) -> Message:
    match part, message:
        case "images", UserMessage() as prompt:
            return replace(prompt, text=prompt.text + _NO_IMAGE, images=())
        case "images", ToolResult() as result:
            return replace(result, output=result.output + _NO_IMAGE, images=())
        case "reasoning", Reply() as reply:
            return replace(reply, thinking="")
        case "text", Reply() as reply:
            # Gemini and Kimi refuse a name that does not start with a letter, and a model may make one up.
            calls = tuple(ToolCall(it.id, re.sub("^[^A-Za-z]+", "", it.name) or "unknown", "{}") for it in reply.calls)
            return replace(reply, text=_NO_TEXT, thinking="", calls=calls)
        case "text", ToolResult() as result:
            return replace(result, output=f"{_NO_TEXT} The call's status was: {result.status}.", images=())
        case "text", UserMessage() | Notice():
            return replace(message, text=_NO_TEXT)
    return message
