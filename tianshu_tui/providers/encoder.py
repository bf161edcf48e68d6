"""The base class that encodes requests, for all three protocols.

A message's bytes depend on nothing but the message, the model and the `forms`, so each request extends the one before
it, in this process or the next.

Reasoning in `Reply.native` is signed against everything that came before it. Whoever rewrites the history, as
compaction does, must clear `native` on the replies that it keeps. They are then sent as plain text and calls.
"""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, cast
from zlib import crc32

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import merged
from tianshu_tui.protocol.entries import Image, Json, Message, Notice, Prefix, Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.forms import Form
from tianshu_tui.providers.images import LoadPicture, Picture, load_picture

BYTES_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1500
_SAFE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# It stands between two messages that a server with alternating roles does not take in a row.
BRIDGE = Reply("(Waiting.)")
_OPTIONAL_FIELDS = ("stream_options", "prompt_cache_key")


class MessageContent(Value):
    """The content of a user message or a tool result. The text is never blank."""

    text: str
    pictures: tuple[Picture, ...] = ()


class Segment(Value):
    """One message, a prompt with its notices, or all the results of one step, as comma-separated JSON."""

    messages: tuple[Message, ...]
    data: bytes
    tokens: int
    checksum: int
    is_bridged: bool = False


class RequestEncoder(ABC):
    """Serializes each message once. It remembers only the last request, so it serves one conversation best."""

    effort_field: ClassVar[str]
    max_tokens_field: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    joins_notices: ClassVar[bool] = False  # Whether its servers are often ones that want roles to alternate.

    def __init__(self, model: Model, load: LoadPicture = load_picture) -> None:
        self.model = model
        self.load = load
        self.call_ids: set[str] = set()
        self.forms = frozenset(model.forms)
        self._segments: dict[int, Segment] = {}
        self._head: tuple[Prefix, bytes, list[bytes]] | None = None

    def encode(self, request: Request) -> bytes:
        _, fields, first_items = self._encoded_head(request.prefix)
        alternates, may_be_user = "alternating" in self.forms, True
        segments = []
        for group in _groups(request.messages, alternates or (self.joins_notices and request.prefix.joins_notices)):
            is_bridged = alternates and not may_be_user and isinstance(group[0], UserMessage | Notice)
            segments.append(self._cached_segment(group, is_bridged) or self._encode_segment(group, is_bridged))
            may_be_user = isinstance(group[0], Reply) if segments[-1].data else may_be_user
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

    def use_forms(self, forms: frozenset[Form]) -> None:
        if forms != self.forms:
            self.forms, self._segments, self._head = forms, {}, None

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
        if "no extras" in self.forms:
            options = {key: value for key, value in options.items() if key not in _OPTIONAL_FIELDS}
        asked_for = min(self.forms & {"max_tokens", "max_completion_tokens"}, default="")
        limit_field = asked_for or endpoint.max_tokens_field or self.max_tokens_field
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

    def _cached_segment(self, group: tuple[Message, ...], is_bridged: bool) -> Segment | None:
        # A segment keeps its messages alive, so their ids are not reused; tuples compare by identity first.
        segment = self._segments.get(id(group[0]))
        return segment if segment and segment.messages == group and segment.is_bridged == is_bridged else None

    def _encode_segment(self, group: tuple[Message, ...], is_bridged: bool = False) -> Segment:
        contents: list[MessageContent] = []
        match first := group[0]:
            case UserMessage() | Notice():
                contents = [self._said(cast(UserMessage | Notice, message)) for message in group]
                pictures = tuple(picture for content in contents for picture in content.pictures)
                joined = MessageContent("\n\n".join(content.text for content in contents), pictures)
                items = [*(self.reply(BRIDGE) if is_bridged else ()), self.user(joined)]
            case Reply():
                self.call_ids.update(call.id for call in first.calls)
                reply = first if first.model == self.model.name else replace(first, thinking="", native=())
                if "no reasoning" in self.forms:
                    reply = replace(reply, thinking="", native=())
                if "short ids" in self.forms:
                    reply = replace(reply, calls=tuple(replace(call, id=_short_id(call.id)) for call in reply.calls))
                items = self.reply(reply) if reply.text.strip() or reply.calls else []
            case ToolResult():
                results = cast(tuple[ToolResult, ...], group)
                if "short ids" in self.forms:
                    results = tuple(replace(result, call_id=_short_id(result.call_id)) for result in results)
                contents = [self._content(result.output, result.images) for result in results]
                items = self.results(list(zip(results, contents, strict=True)))
        data = dumps(items)[1:-1]
        sizes = [len(picture.base64) for content in contents for picture in content.pictures]
        tokens = (len(data) - sum(sizes)) // BYTES_PER_TOKEN + len(sizes) * TOKENS_PER_IMAGE
        return Segment(group, data, tokens, crc32(data), is_bridged)

    def _said(self, message: UserMessage | Notice) -> MessageContent:
        if isinstance(message, Notice):
            return MessageContent(notice_text(message))
        return self._content(message.text, message.images)

    def _content(self, text: str, images: tuple[Image, ...]) -> MessageContent:
        pictures = [self.load(image) if self.model.takes_images else None for image in images]
        why = "it cannot be read" if self.model.takes_images else "this model takes no images"
        text += f"\n[An image was left out: {why}.]" * pictures.count(None)
        return MessageContent(text if text.strip() else "(empty)", tuple(filter(None, pictures)))


def _groups(messages: Sequence[Message], joins_notices: bool) -> Iterator[tuple[Message, ...]]:
    group: list[Message] = []
    follows_results = False  # A request may end on such notices, and they lead up to no prompt.
    for message in messages:
        if group and not _belongs_to(group, message, joins_notices and not follows_results):
            yield tuple(group)
            group = []
        group.append(message)
        if not isinstance(message, Notice) or message.topic == "turn":
            follows_results = isinstance(message, ToolResult)
    if group:
        yield tuple(group)


def _belongs_to(group: list[Message], message: Message, joins_notices: bool) -> bool:
    """A group ends where a request is likely to have ended, since a message that has been sent should not grow."""
    last = group[-1]
    if isinstance(last, Reply | ToolResult) or isinstance(message, Reply | ToolResult):
        return isinstance(last, ToolResult) and isinstance(message, ToolResult)
    if not joins_notices or any(isinstance(it, Notice) and it.topic == "turn" for it in (last, message)):
        return False
    is_attachment = isinstance(message, Notice) and message.topic.startswith(("@", "mention"))
    return is_attachment or not any(isinstance(it, UserMessage) for it in group)


def _short_id(call_id: str) -> str:
    """Mistral takes nine letters or digits, and no other id."""
    return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else hashlib.sha256(dumps(call_id)).hexdigest()[:9]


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
