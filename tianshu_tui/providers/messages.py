"""The `anthropic` protocol: Messages."""

import json

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Json, Prefix, Reply, ToolCall, ToolResult, ToolSpec
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.encoder import MessageContent, RequestEncoder, Segment, safe_name, valid_arguments
from tianshu_tui.providers.failures import AttemptFailed
from tianshu_tui.providers.reader import PartialCall, ReplyReader, Stop, messages_usage

_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}
_END_OF_MESSAGE = b"}]}"
_CACHED_END = b"," + dumps(_CACHE_CONTROL)[1:-1] + _END_OF_MESSAGE
_STOPS: dict[str, Stop] = {"max_tokens": "output_limit", "refusal": "filtered"}
_REASONING = ("thinking", "redacted_thinking")


class MessagesEncoder(RequestEncoder):
    effort_field = "output_config.effort"
    max_tokens_field = "max_tokens"

    def options(self, request: Request) -> Json:
        return {"max_tokens": self.model.max_tokens}

    def head(self, prefix: Prefix) -> tuple[Json, list[Json]]:
        fields: Json = {"tools": [self._tool(tool) for tool in prefix.tools]} if prefix.tools else {}
        if prefix.system.strip():
            cache = _CACHE_CONTROL if self.model.marks_cache else {}
            fields["system"] = [{"type": "text", "text": prefix.system, **cache}]
        return fields, []

    def user(self, content: MessageContent) -> Json:
        return {"role": "user", "content": _blocks(content)}

    def reply(self, reply: Reply) -> list[Json]:
        calls = [_tool_use(call) for call in reply.calls]
        blocks = []
        for block in reply.native or ({"type": "text", "text": reply.text},):
            if block.get("type") == "tool_use" and calls:
                blocks.append(calls.pop(0))
            elif block.get("type") in _REASONING or block.get("text", "").strip():
                blocks.append(block)
        return [{"role": "assistant", "content": blocks + calls}]

    def results(self, results: list[tuple[ToolResult, MessageContent]]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": safe_name(result.call_id),
                "content": _blocks(content) if content.pictures else content.text,
                # A result that is marked as an error may hold only text.
                **({} if result.status == "ok" or content.pictures else {"is_error": True}),
            }
            for result, content in results
        ]
        return [{"role": "user", "content": blocks}]

    def history(self, segments: list[Segment]) -> list[bytes]:
        """Sets cache breakpoints where this request and the last one end. The server looks back only a few blocks."""
        history = super().history(segments)
        if self.model.marks_cache:
            replies = (i for i in reversed(range(len(segments))) if isinstance(segments[i].messages[0], Reply))
            for index in {len(segments) - 1, next(replies, 0) - 1} - {-1}:
                if not isinstance(segments[index].messages[0], Reply):
                    history[index] = history[index].removesuffix(_END_OF_MESSAGE) + _CACHED_END
        return history

    def _tool(self, tool: ToolSpec) -> Json:
        is_eager = self.model.endpoint.streams_tool_input and "no extras" not in self.forms
        eager = {"eager_input_streaming": True} if is_eager else {}
        return {"name": tool.name, "description": tool.description, "input_schema": tool.schema, **eager}


def _blocks(content: MessageContent) -> list[Json]:
    sources = [{"type": "base64", "media_type": p.media_type, "data": p.base64} for p in content.pictures]
    return [*({"type": "image", "source": source} for source in sources), {"type": "text", "text": content.text}]


def _tool_use(call: ToolCall) -> Json:
    arguments = json.loads(valid_arguments(call))
    return {"type": "tool_use", "id": safe_name(call.id), "name": safe_name(call.name), "input": arguments}


class MessagesReader(ReplyReader):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, list[str]] = {}
        self._counts: Json = {}
        self._stop_reason = ""

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._read_usage(event["message"].get("usage") or {})
            case "message_delta":
                self._read_usage(event.get("usage") or {})
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
            case "message_stop":
                self._finish()
            case "message":
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self.read({"type": "message_delta", "usage": event.get("usage"), "delta": event})
                self._finish()

    def finish(self) -> None:
        if self._stop_reason and self.stop is None:  # Some gateways leave out `message_stop`.
            self._finish()

    def native(self) -> tuple[Json, ...]:
        """Returns the blocks in their order. A call is only a placeholder, since the reply holds it already."""
        if not any(block["type"] in _REASONING for block in self._blocks.values()):
            return ()
        blocks = []
        for index, block in self._blocks.items():
            whole = "".join(self._pieces[index])
            shapes: dict[str, Json] = {
                "thinking": {"thinking": whole, "signature": block.get("signature") or ""},
                "redacted_thinking": block,
                "text": {"text": whole},
            }
            blocks.append({"type": block["type"], **shapes.get(block["type"], {})})
        return tuple(blocks)

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index], self._pieces[index] = block, []
        if block["type"] == "tool_use":
            self.calls.append(PartialCall(block.get("id") or "", block.get("name") or "", self._pieces[index]))
        else:
            self._extend(index, {"text": block.get("text"), "thinking": block.get("thinking")})

    def _extend(self, index: int, delta: Json) -> None:
        if text := delta.get("text"):
            self.text.append(text)
        elif thinking := delta.get("thinking"):
            self.thinking.append(thinking)
        elif signature := delta.get("signature"):
            self._blocks[index]["signature"] = signature
        self._pieces[index].append(text or delta.get("thinking") or delta.get("partial_json") or "")

    def _finish(self) -> None:
        if self._stop_reason == "model_context_window_exceeded":
            raise AttemptFailed("overflow", "the context window is full")
        if self._stop_reason == "schema_enforcement_failed":
            raise AttemptFailed("unavailable", "the reply did not match a tool's schema")
        for index, block in self._blocks.items():
            if block.get("input") and not any(self._pieces[index]):
                self._pieces[index].append(dumps(block["input"]).decode())
        self.stop = _STOPS.get(self._stop_reason, "complete") if self._stop_reason else None
        self.ended = True

    def _read_usage(self, usage: Json) -> None:
        self._counts |= {key: value for key, value in usage.items() if value is not None}
        self.usage = messages_usage(self._counts)
