"""The `openai` protocol: Chat Completions, which nearly every server speaks, with small differences."""

import json
from typing import Any

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Json, Prefix, Reply, ToolResult, Usage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.encoder import MessageContent, RequestEncoder, safe_name, valid_arguments
from tianshu_tui.providers.failures import AttemptFailed, failure_from_error
from tianshu_tui.providers.reader import PartialCall, ReplyReader, Stop, usage_count

_STOPS: dict[str, Stop] = {
    "length": "output_limit",
    "repetition_truncation": "output_limit",
    "content_filter": "filtered",
    "sensitive": "filtered",
}
_ABORT_REASONS = ("insufficient_system_resource", "aborted", "abort", "network_error", "error")


class ChatEncoder(RequestEncoder):
    effort_field = "reasoning_effort"
    max_tokens_field = "max_tokens"

    def options(self, request: Request) -> Json:
        return {"stream_options": {"include_usage": True}}

    def head(self, prefix: Prefix) -> tuple[Json, list[Json]]:
        functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in prefix.tools]
        tools = [{"type": "function", "function": function} for function in functions]
        return {"tools": tools} if tools else {}, [{"role": "system", "content": prefix.system}]

    def user(self, content: MessageContent) -> Json:
        images = [{"type": "image_url", "image_url": {"url": picture.url}} for picture in content.pictures]
        parts = [{"type": "text", "text": content.text}, *images]
        return {"role": "user", "content": parts if images else content.text}

    def reply(self, reply: Reply) -> list[Json]:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.native and "reasoning_details" in reply.native[0]:
            message |= reply.native[0]
        elif reply.thinking or self.model.endpoint.demands_reasoning:
            field = reply.native[0].get("field") if reply.native else None
            message[field or "reasoning_content"] = reply.thinking
        for call in reply.calls:
            function = {"name": safe_name(call.name), "arguments": valid_arguments(call)}
            message.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
        return [message]

    def results(self, results: list[tuple[ToolResult, MessageContent]]) -> list[Json]:
        messages = [{"role": "tool", "tool_call_id": result.call_id, "content": body.text} for result, body in results]
        # A tool message holds only text, and nothing may stand between two of them.
        pictures = tuple(picture for _, content in results for picture in content.pictures)
        if pictures:
            messages.append(self.user(MessageContent("The images in those results:", pictures)))
        return messages


class ChatReader(ReplyReader):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._by_index: dict[Any, PartialCall] = {}
        self._details: list[Json] = []
        self._uses_reasoning_field = False

    def read(self, event: Json) -> None:
        choice = (event.get("choices") or [{}])[0]
        if choice.get("error") or ("base_resp" in event and usage_count(event, "base_resp", "status_code")):
            raise failure_from_error(self.model.endpoint, choice.get("error") or event)
        if delta := choice.get("delta"):
            self._read_delta(delta)
        if usage := event.get("usage") or choice.get("usage"):
            self._read_usage(usage, event)
        if reason := choice.get("finish_reason"):
            if reason == "model_context_window_exceeded":
                raise AttemptFailed("overflow", "the context window is full")
            if reason in _ABORT_REASONS:
                raise AttemptFailed("unavailable", f"the reply was broken off ({reason})")
            if self.stop in (None, "complete"):
                self.stop = _STOPS.get(reason, "complete")

    def native(self) -> tuple[Json, ...]:
        if self._details:
            return ({"reasoning_details": self._details},)
        return ({"field": "reasoning"},) if self._uses_reasoning_field else ()

    def _read_delta(self, delta: Json) -> None:
        if text := delta.get("content") or delta.get("refusal"):
            self.text.append(text)
        if thinking := delta.get("reasoning_content") or delta.get("reasoning"):
            self.thinking.append(thinking)
            self._uses_reasoning_field = not delta.get("reasoning_content")
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for piece in delta.get("tool_calls") or ():
            function = piece.get("function") or {}
            arguments = function.get("arguments") or ""
            arguments = arguments if isinstance(arguments, str) else dumps(arguments).decode()
            call = self._call_for(piece.get("index"), piece.get("id") or "", function.get("name") or "", arguments)
            call.arguments.append(arguments)

    def _call_for(self, index: int | None, call_id: str, name: str, arguments: str) -> PartialCall:
        call = self._by_index.get(index)
        if call and call_id and call.id and call_id != call.id:
            call = next((other for other in self.calls if other.id == call_id), None if name else call)
        if call is None and index is None and not name and self.calls:
            call = self.calls[-1]
        if call is None or _starts_new_call(call, name, arguments):
            call = PartialCall()
            self.calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        self._by_index[index] = call
        return call

    def _read_detail(self, detail: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        text_key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        is_same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if text_key and is_same_block and not last.get("signature"):
            text = (last.get(text_key) or "") + (detail.get(text_key) or "")
            last |= {key: value for key, value in detail.items() if value} | {text_key: text}
        else:
            self._details.append(detail)

    def _read_usage(self, usage: Json, event: Json) -> None:
        cached = (
            usage_count(usage, "prompt_tokens_details", "cached_tokens")
            or usage_count(usage, "prompt_cache_hit_tokens")
            or usage_count(usage, "cached_tokens")
            or usage_count(event, "timings", "cache_n")
        )
        written = usage_count(usage, "prompt_tokens_details", "cache_write_tokens")
        cost = usage["cost"] if isinstance(usage.get("cost"), float) else 0.0
        self.usage = Usage(
            usage_count(usage, "prompt_tokens"), cached, written, usage_count(usage, "completion_tokens"), cost
        )


def _starts_new_call(call: PartialCall, name: str, arguments: str) -> bool:
    """Some servers repeat the name in every piece; others send several calls under one index, without ids."""
    if not (name and call.name):
        return False
    return name != call.name or (arguments.lstrip().startswith("{") and _is_json("".join(call.arguments)))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
