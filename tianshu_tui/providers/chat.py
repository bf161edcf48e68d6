"""The `openai` protocol: Chat Completions, which nearly every server speaks, with small differences."""

from typing import Any

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Json, Prefix, Reply, ToolResult, Usage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.encoder import BRIDGE, MessageContent, RequestEncoder, safe_name, valid_arguments
from tianshu_tui.providers.failures import AttemptFailed, failure_from_error
from tianshu_tui.providers.reader import PartialCall, ReplyReader, Stop, is_json, usage_count
from tianshu_tui.providers.think_tags import ThinkTags

_STOPS: dict[str, Stop] = {
    "length": "output_limit",
    "model_length": "output_limit",
    "max_tokens": "output_limit",
    "repetition_truncation": "output_limit",
    "content_filter": "filtered",
    "sensitive": "filtered",
}
_ABORT_REASONS = ("insufficient_system_resource", "aborted", "abort", "network_error", "error")
# Google documents this signature for a call that Gemini did not make, or whose own signature is lost.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatEncoder(RequestEncoder):
    effort_field = "reasoning_effort"
    max_tokens_field = "max_tokens"
    joins_notices = True

    def options(self, request: Request) -> Json:
        return {"stream_options": {"include_usage": True}}

    def head(self, prefix: Prefix) -> tuple[Json, list[Json]]:
        functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in prefix.tools]
        tools = [{"type": "function", "function": function} for function in functions]
        system = [{"role": "system", "content": prefix.system}]
        if "no system" in self.forms:
            system = [self.user(MessageContent(prefix.system)), *self.reply(BRIDGE)]
        return {"tools": tools} if tools else {}, system

    def user(self, content: MessageContent) -> Json:
        images = [{"type": "image_url", "image_url": {"url": picture.url}} for picture in content.pictures]
        parts = [{"type": "text", "text": content.text}, *images]
        return {"role": "user", "content": parts if images else content.text}

    def reply(self, reply: Reply) -> list[Json]:
        native = reply.native[0] if reply.native else {}
        message: Json = {"role": "assistant", "content": reply.text} | self._reasoning(reply, native)
        if "thinking_blocks" in native:
            message["thinking_blocks"] = native["thinking_blocks"]
        extras = dict(enumerate(native.get("extra_content", ())))
        if "signed calls" in self.forms:
            extras[0] = extras.get(0) or _UNSIGNED
        for number, call in enumerate(reply.calls):
            function = {"name": safe_name(call.name), "arguments": valid_arguments(call)}
            extra = {"extra_content": extras[number]} if extras.get(number) else {}
            message.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function} | extra
            )
        return [message]

    def _reasoning(self, reply: Reply, native: Json) -> Json:
        """The fields that send reasoning back in the way that it came."""
        if "reasoning_details" in native:
            return {"reasoning_details": native["reasoning_details"]}
        if tags := native.get("tags"):
            return {"content": tags[0] + reply.thinking + tags[1] + reply.text}
        if native.get("field") == "content":
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reply.thinking}]}
            return {"content": [thinking, {"type": "text", "text": reply.text}] if reply.text else [thinking]}
        if reply.thinking or self.model.endpoint.demands_reasoning or "reasoning field" in self.forms:
            return {native.get("field") or "reasoning_content": reply.thinking}
        return {}

    def results(self, results: list[tuple[ToolResult, MessageContent]]) -> list[Json]:
        messages = [{"role": "tool", "tool_call_id": result.call_id, "content": body.text} for result, body in results]
        # A tool message holds only text, and nothing may stand between two of them.
        pictures = tuple(picture for _, content in results for picture in content.pictures)
        if pictures:
            messages += self.reply(BRIDGE) if "alternating" in self.forms else []
            messages.append(self.user(MessageContent("The images in those results:", pictures)))
        return messages


class ChatReader(ReplyReader):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._by_index: dict[Any, PartialCall] = {}
        self._details: list[Json] = []
        self._blocks: list[Json] = []
        self._thinking_field = ""
        self._tags = ThinkTags(self.text, self.thinking)

    def read(self, event: Json) -> None:
        choice = (event.get("choices") or [{}])[0]
        if choice.get("error") or ("base_resp" in event and usage_count(event, "base_resp", "status_code")):
            raise failure_from_error(self.model.endpoint, choice.get("error") or event)
        if delta := choice.get("delta") or (None if self.text or self.calls else choice.get("message")):
            self._read_delta(delta)
        if usage := event.get("usage") or choice.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._read_usage(usage, event)
        if reason := choice.get("finish_reason"):
            if reason == "model_context_window_exceeded":
                raise AttemptFailed("overflow", "the context window is full")
            if reason in _ABORT_REASONS or "malformed_function_call" in reason.lower():
                raise AttemptFailed("unavailable", f"the reply was broken off ({reason})")
            if self.stop in (None, "complete"):
                self.stop = _STOPS.get(reason.lower(), "complete")

    def finish(self) -> None:
        self._tags.finish()

    def native(self) -> tuple[Json, ...]:
        extras = [call.extra for call in self.calls if call.name.strip()]
        native = {
            "reasoning_details": self._details,
            "thinking_blocks": [block for block in self._blocks if block.get("signature") or block.get("data")],
            "field": self._thinking_field != "reasoning_content" and self._thinking_field,
            "tags": not self._thinking_field and self._tags.around,
            "extra_content": any(extras) and extras,
        }
        return ({key: value for key, value in native.items() if value},) if any(native.values()) else ()

    def _read_delta(self, delta: Json) -> None:
        if content := delta.get("content") or delta.get("refusal"):
            self._read_content(content)
        if field := next(filter(delta.get, ("reasoning_content", "reasoning", "reasoning_text")), None):
            self.thinking.append(delta[field])
            self._thinking_field = field
        for block in delta.get("thinking_blocks") or ():
            self._read_block(block)
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for piece in delta.get("tool_calls") or ():
            function = piece.get("function") or {}
            arguments = function.get("arguments") or ""
            arguments = arguments if isinstance(arguments, str) else dumps(arguments).decode()
            call = self._call_for(piece.get("index"), piece.get("id") or "", function.get("name") or "", arguments)
            call.arguments.append(arguments)
            call.extra = piece.get("extra_content") or call.extra

    def _read_content(self, content: str | list[Json]) -> None:
        """Mistral streams a list of typed parts, and its thinking is such a list again."""
        if isinstance(content, str):
            self._tags.feed(content)
            return
        for part in content:
            if thought := part.get("thinking"):
                self.thinking += [thought] if isinstance(thought, str) else [it.get("text") or "" for it in thought]
                self._thinking_field = "content"
            else:
                self._tags.feed(part.get("text") or "")

    def _read_block(self, block: Json) -> None:
        """LiteLLM passes on Claude's thinking blocks in pieces, of which the last has the signature."""
        last = self._blocks[-1] if self._blocks else {}
        if block.get("type") == last.get("type") == "thinking" and not last.get("signature"):
            so_far, added = last.get("thinking") or "", block.get("thinking") or ""
            is_whole = block.get("signature") and added == so_far  # The piece with the signature may repeat the rest.
            last |= block | {"thinking": so_far if is_whole else so_far + added}
        else:
            self._blocks.append(block)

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
        prompt, output = usage_count(usage, "prompt_tokens"), usage_count(usage, "completion_tokens")
        if prompt:  # Gemini and xAI bill for thinking, but count it only in the total.
            output = max(output, usage_count(usage, "total_tokens") - prompt)
        self.usage = Usage(prompt, cached, written, output, _reported_cost(usage))


def _reported_cost(usage: Json) -> float:
    """With the user's own key, OpenRouter's `cost` is only its fee. Without one, the other figure repeats it."""
    figures = usage.get("cost"), (usage.get("cost_details") or {}).get("upstream_inference_cost")
    fee, upstream = (figure if isinstance(figure, float) else 0.0 for figure in figures)
    return fee + upstream if usage.get("is_byok", upstream > fee) else fee


def _starts_new_call(call: PartialCall, name: str, arguments: str) -> bool:
    """Some servers repeat the name in every piece; others send several calls under one index, without ids."""
    if not (name and call.name):
        return False
    return name != call.name or (arguments.lstrip().startswith("{") and is_json("".join(call.arguments)))
