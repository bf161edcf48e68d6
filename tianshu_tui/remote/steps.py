"""Encodes a request for the server, with only the messages that it lacks and the fields that the model reads."""

from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.prompt.cache_misses import common_prefix_length
from tianshu_tui.protocol.entries import Image, Message, Prefix, Reply, ToolResult, UserMessage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.protocol.remote import Step
from tianshu_tui.providers.images import load_picture


class StepEncoder:
    """Remembers what has been sent on one stream."""

    def __init__(self) -> None:
        self.call_ids: set[str] = set()  # The calls in the history, all of which have their results.
        self._prefix: Prefix | None = None
        self._messages: list[Message] = []

    def encode(self, number: int, request: Request) -> bytes:
        kept = common_prefix_length(self._messages, request.messages)
        if kept < len(self._messages):
            kept, self.call_ids = 0, set()
        added = request.messages[kept:]
        self._messages[kept:] = added
        self.call_ids.update(call.id for reply in added if isinstance(reply, Reply) for call in reply.calls)
        prefix = None if request.prefix is self._prefix else request.prefix
        self._prefix = request.prefix
        images = [image for entry in added if isinstance(entry, UserMessage | ToolResult) for image in entry.images]
        pictures = {
            _without_folder(image).path: (picture.media_type, picture.base64)
            for image in images
            if (picture := load_picture(image))
        }
        messages = tuple(map(_strip_for_model, added))
        return dumps(Step(number, request.model, request.effort, prefix, kept, messages, pictures, request.max_tokens))


def _strip_for_model(message: Message) -> Message:
    if isinstance(message, ToolResult):
        message = replace(message, title="", summary="", diff="")
    if isinstance(message, UserMessage):
        message = replace(message, command="")
    if isinstance(message, UserMessage | ToolResult):
        return replace(message, images=tuple(map(_without_folder, message.images)))
    return message


def _without_folder(image: Image) -> Image:
    """An artifact is named after its content, so its folder adds nothing."""
    return replace(image, path=Path(image.path).name)
