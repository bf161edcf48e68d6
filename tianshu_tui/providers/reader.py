"""The base class that builds a reply from stream events, for all three protocols."""

import json
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tianshu_tui.base.lenient_json import loads_leniently
from tianshu_tui.protocol.entries import Json, Reply, ToolCall, Usage
from tianshu_tui.protocol.events import FileStreamed, TextStreamed, ThinkingStreamed
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.encoder import BYTES_PER_TOKEN
from tianshu_tui.providers.failures import AttemptFailed
from tianshu_tui.providers.file_progress import FileProgress
from tianshu_tui.providers.repetition import RepetitionWatch

Stop = Literal["complete", "output_limit", "filtered"]


class PartialCall(Struct):
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json | None = None  # What the server wants back with the call, such as Gemini's signature.
    progress: FileProgress = field(default_factory=FileProgress)


class ReplyReader(ABC):
    """Gathers the events of one attempt."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.calls: list[PartialCall] = []
        self.usage = Usage()
        self.stop: Stop | None = None  # None until the server says that the reply is whole.
        self.ended = False  # No event of interest can follow.
        self.is_repeating = False
        self._shown_text = self._shown_thinking = 0
        self._text_watch, self._thinking_watch = RepetitionWatch(), RepetitionWatch(expects_data=False)

    @abstractmethod
    def read(self, event: Json) -> None:
        """Raises `AttemptFailed` if the event reports one."""

    @abstractmethod
    def native(self) -> tuple[Json, ...]:
        """What the encoder needs to send a complete reply back, beyond its text, thinking and calls."""

    def finish(self) -> None:  # noqa: B027
        """Called once no more events will come."""

    @property
    def looks_whole(self) -> bool:
        """Whether the server closed the stream properly on a usable reply, whatever it said of why it stopped."""
        arguments = ("".join(call.arguments) for call in self.calls)
        return self.ended and self.estimate_tokens() > 0 and all(map(is_json, arguments))

    def take_deltas(self) -> list[TextStreamed | ThinkingStreamed | FileStreamed]:
        parts: list[TextStreamed | ThinkingStreamed | FileStreamed] = []
        if thinking := "".join(self.thinking[self._shown_thinking :]):
            parts.append(ThinkingStreamed(thinking))
        if text := "".join(self.text[self._shown_text :]):
            parts.append(TextStreamed(text))
        self._shown_text, self._shown_thinking = len(self.text), len(self.thinking)
        if self.stop != "complete" and not self.is_repeating:
            self.is_repeating = self._thinking_watch.is_stuck_after(thinking) or self._text_watch.is_stuck_after(text)
        if self.calls and not self.stop and (written := self.calls[-1].progress.advance(self.calls[-1].arguments)):
            parts.append(written)
        return parts

    def reply(self, taken_ids: set[str]) -> Reply:
        """Adds the ids of its calls to `taken_ids`."""
        sees_repetition = self._text_watch.sees_repetition or self._thinking_watch.sees_repetition
        if self.is_repeating or (sees_repetition and self.stop == "output_limit"):
            text = self._text_watch.trimmed(_join_text(self.text))
            thinking = self._thinking_watch.trimmed(_join_text(self.thinking))
            usage = self.usage if self.stop else replace(self.usage, output_tokens=0)  # They are not counted yet.
            return Reply(text, thinking, (), "output_limit", self.model.name, usage, was_repeating=True)
        if self.stop is None:
            raise AttemptFailed("unavailable", "the stream ended before the reply did")
        if self.usage.output_tokens == self.model.output_cap:
            self.stop = "output_limit"  # llama.cpp calls such a response completed.
        if self.stop == "output_limit" and not (self.usage.output_tokens or self.estimate_tokens()):
            raise AttemptFailed("overflow", "the prompt leaves no room for a reply")
        reply = Reply(_join_text(self.text), _join_text(self.thinking), (), self.stop, self.model.name, self.usage)
        if self.stop != "complete":
            return reply
        calls = tuple(_finish_call(call, taken_ids) for call in self.calls if call.name.strip())
        return replace(reply, calls=calls, native=self.native())

    def estimate_tokens(self) -> int:
        pieces = [*self.text, *self.thinking, *(piece for call in self.calls for piece in (call.name, *call.arguments))]
        return -(-len("".join(map(str, pieces)).encode(errors="replace")) // BYTES_PER_TOKEN)


def usage_count(report: Json, *path: str) -> int:
    """A number in a usage report, where any level may be missing or null."""
    for key in path[:-1]:
        report = report.get(key) or {}
    return max(0, int(report.get(path[-1]) or 0))


def messages_usage(report: Json) -> Usage:
    """In the Messages protocol, `input_tokens` leaves out what the cache read or wrote."""
    cached, written = usage_count(report, "cache_read_input_tokens"), usage_count(report, "cache_creation_input_tokens")
    total = usage_count(report, "input_tokens") + cached + written
    return Usage(total, cached, written, usage_count(report, "output_tokens"))


def responses_usage(report: Json) -> Usage:
    cached = usage_count(report, "input_tokens_details", "cached_tokens")
    written = usage_count(report, "input_tokens_details", "cache_write_tokens")
    return Usage(usage_count(report, "input_tokens"), cached, written, usage_count(report, "output_tokens"))


def _finish_call(call: PartialCall, taken_ids: set[str]) -> ToolCall:
    call_id = _join_text([call.id])
    while not call_id or call_id in taken_ids:
        call_id = f"call_{os.urandom(4).hex()}"
    taken_ids.add(call_id)
    arguments = _join_text(call.arguments)
    if not is_json(arguments):
        with suppress(ValueError):  # The model is told what is wrong when the call is planned.
            arguments = json.dumps(loads_leniently(arguments), ensure_ascii=False)
    return ToolCall(call_id, call.name.strip(), arguments if arguments.strip() else "{}")


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _join_text(pieces: list[str]) -> str:
    """The two halves of a surrogate pair can arrive in different events."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
