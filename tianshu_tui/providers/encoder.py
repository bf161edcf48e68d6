"""The base class that encodes requests, for all three protocols.

A message's bytes depend on nothing but the message and the model, so each request extends the one before it, in
this process or the next.

Reasoning in `Reply.native` is signed against everything that came before it. Whoever rewrites the history, as
compaction does, must clear `native` on the replies that it keeps. They are then sent as plain text and calls.
"""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar, cast
from zlib import crc32

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import merged
from tianshu_tui.protocol.entries import Image, Json, Message, Notice, Prefix, Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.images import LoadPicture, Picture, load_picture

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500
_SAFE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class MessageContent(Value):
    """The content of a user message or a tool result. The text is never blank."""

    text: str
    pictures: tuple[Picture, ...] = ()


class Segment(Value):
    """One message, or all the results of one step, as comma-separated JSON."""

    messages: tuple[Message, ...]
    data: bytes
    tokens: int
    checksum: int


class RequestEncoder(ABC):
    """Serializes each message once. It remembers only the last request, so it serves one conversation best."""

    effort_field: ClassVar[str]
    max_tokens_field: ClassVar[str]
    history_field: ClassVar[str] = "messages"

    def __init__(self, model: Model, load: LoadPicture = load_picture) -> None:
        self.model = model
        self.load = load
        self.call_ids: set[str] = set()
        self._segments: dict[int, Segment] = {}
        self._head: tuple[Prefix, bytes, list[bytes]] | None = None

    def encode(self, request: Request) -> bytes:
        _, fields, first_items = self._encoded_head(request.prefix)
        segments = [self._cached_segment(group) or self._encode_segment(group) for group in _groups(request.messages)]
        self._segments = {id(segment.messages[0]): segment for segment in segments}
        history = b",".join([*first_items, *self.history([segment for segment in segments if segment.data])])
        members = [dumps(self._options(request))[1:-1], fields, b'"%s":[' % self.history_field.encode()]
        return b"".join([b"{", b",".join(filter(None, members)), history, b"]}"])

    def estimate_tokens(self, request: Request) -> int:
        """Estimates the size of the request that was encoded last."""
        _, fields, first_items = self._encoded_head(request.prefix)
        return sum(map(len, [fields, *first_items])) // BYTES_PER_TOKEN + sum(s.tokens for s in self._segments.values())

    def fingerprint(self) -> list[tuple[str, int]]:
        """A label and a checksum for each part of the request that was encoded last."""
        _, fields, first_items = self._head or (None, b"", [])
        messages = [(type(s.messages[0]).__name__, s.checksum) for s in self._segments.values() if s.data]
        return [("tools and system prompt", crc32(b"".join([fields, *first_items]))), *messages]

    def forget_reasoning(self) -> bool:
        """Stops sending the signed reasoning of the last request. False if it had none."""
        signed = False
        for key, segment in self._segments.items():
            if isinstance(reply := segment.messages[0], Reply) and reply.native:
                plain = self._encode_segment((replace(reply, native=()),))
                signed |= plain.data != segment.data
                self._segments[key] = replace(plain, messages=segment.messages)
        return signed

    @abstractmethod
    def options(self, request: Request) -> Json:
        """The protocol's own fields that are not part of the prompt."""

    @abstractmethod
    def head(self, prefix: Prefix) -> tuple[Json, list[Json]]:
        """The prefix, as fields of the body and as the history's first items."""

    @abstractmethod
    def user(self, content: MessageContent) -> Json: ...

    @abstractmethod
    def reply(self, reply: Reply) -> list[Json]:
        """The reply has text or calls, and reasoning only if this model made it."""

    @abstractmethod
    def results(self, results: list[tuple[ToolResult, MessageContent]]) -> list[Json]: ...

    def history(self, segments: list[Segment]) -> list[bytes]:
        return [segment.data for segment in segments]

    def _options(self, request: Request) -> Json:
        model, endpoint = self.model, self.model.endpoint
        options = {"model": model.id, "stream": True, **self.options(request)}
        limit_field = endpoint.max_tokens_field or self.max_tokens_field
        if model.output_cap and not endpoint.signs_in:
            options[limit_field] = model.output_cap
        options = merged(options, model.body)
        if request.max_tokens and not endpoint.signs_in:
            options[limit_field] = min(request.max_tokens, options.get(limit_field) or model.max_tokens)
        # After a switch of model, the session's effort may be one that this model lacks.
        effort: Any = request.effort if request.effort in model.efforts else model.default_effort
        if effort == "none" and model.without_thinking:
            return merged(options, model.without_thinking)
        if effort is None:
            return options
        for key in reversed((endpoint.effort_field or self.effort_field).split(".")):
            effort = {key: effort}
        return merged(options, effort)

    def _encoded_head(self, prefix: Prefix) -> tuple[Prefix, bytes, list[bytes]]:
        if self._head is None or self._head[0] is not prefix:
            fields, first_items = self.head(prefix)
            self._head = (prefix, dumps(fields)[1:-1], [dumps(item) for item in first_items])
        return self._head

    def _cached_segment(self, group: tuple[Message, ...]) -> Segment | None:
        # A segment keeps its messages alive, so their ids are not reused; tuples compare by identity first.
        segment = self._segments.get(id(group[0]))
        return segment if segment and segment.messages == group else None

    def _encode_segment(self, group: tuple[Message, ...]) -> Segment:
        contents: list[MessageContent] = []
        match first := group[0]:
            case UserMessage():
                contents = [self._content(first.text, first.images)]
                items = [self.user(contents[0])]
            case Notice():
                items = [self.user(MessageContent(notice_text(first)))]
            case Reply():
                self.call_ids.update(call.id for call in first.calls)
                reply = first if first.model == self.model.name else replace(first, thinking="", native=())
                items = self.reply(reply) if reply.text.strip() or reply.calls else []
            case ToolResult():
                results = cast(tuple[ToolResult, ...], group)
                contents = [self._content(result.output, result.images) for result in results]
                items = self.results(list(zip(results, contents, strict=True)))
        data = dumps(items)[1:-1]
        sizes = [len(picture.base64) for content in contents for picture in content.pictures]
        tokens = (len(data) - sum(sizes)) // BYTES_PER_TOKEN + len(sizes) * TOKENS_PER_IMAGE
        return Segment(group, data, tokens, crc32(data))

    def _content(self, text: str, images: tuple[Image, ...]) -> MessageContent:
        pictures = [self.load(image) if self.model.takes_images else None for image in images]
        why = "it cannot be read" if self.model.takes_images else "this model takes no images"
        text += f"\n[An image was left out: {why}.]" * pictures.count(None)
        return MessageContent(text if text.strip() else "(empty)", tuple(filter(None, pictures)))


def _groups(messages: Sequence[Message]) -> Iterator[tuple[Message, ...]]:
    for kind, run in groupby(messages, type):
        if kind is ToolResult:
            yield tuple(run)
        else:
            yield from ((message,) for message in run)


def safe_name(name: str) -> str:
    """A call's id or tool name, in the alphabet that every provider takes."""
    if _SAFE_NAME.fullmatch(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{hashlib.sha256(dumps(name)).hexdigest()[:8]}"


def valid_arguments(call: ToolCall) -> str:
    """The arguments as the model wrote them, unless a server that parses them would reject the request."""
    try:
        value = json.loads(call.arguments)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        return dumps(value).decode() if isinstance(value, dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
    return call.arguments if isinstance(value, dict) else "{}"


def notice_text(notice: Notice) -> str:
    """Escapes the closing tag, so that outside text in a notice cannot end it and pose as a notice of its own."""
    return "<notice>" + notice.text.replace("</notice>", "<\\/notice>") + "</notice>"
