"""The `responses` protocol: OpenAI's Responses, without state on the server."""

from zlib import crc32

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Json, Prefix, Reply, ToolCall, ToolResult
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.encoder import MessageContent, RequestEncoder, safe_name, valid_arguments
from tianshu_tui.providers.failures import failure_from_error
from tianshu_tui.providers.reader import PartialCall, ReplyReader, responses_usage

_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


class ResponsesEncoder(RequestEncoder):
    effort_field = "reasoning.effort"
    max_tokens_field = "max_output_tokens"
    history_field = "input"

    def options(self, request: Request) -> Json:
        # Only requests with one key share a cache entry, and a marked system prompt can serve every session.
        shared = f"tianshu-{crc32(dumps(request.prefix.system)):08x}"
        return {"store": False, "prompt_cache_key": shared if self.model.takes_breakpoints else request.session_id[:64]}

    def head(self, prefix: Prefix) -> tuple[Json, list[Json]]:
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
            for t in prefix.tools
        ]
        # `instructions` is avoided, because newer models place it after the history and never cache it.
        system: Json = {"role": "developer", "content": prefix.system}
        # Without a breakpoint, these models cache only whole requests.
        if self.model.takes_breakpoints and "no extras" not in self.forms:
            system["content"] = [{"type": "input_text", "text": prefix.system, **_BREAKPOINT}]
        if tools and self.model.endpoint.signs_in:
            return {}, [{"type": "additional_tools", "role": "developer", "tools": tools}, system]
        return {"tools": tools} if tools else {}, [system]

    def user(self, content: MessageContent) -> Json:
        return {"role": "user", "content": _parts(content)}

    def reply(self, reply: Reply) -> list[Json]:
        calls = [_function_call(call) for call in reply.calls]
        items = []
        for item in reply.native:
            if item.get("type") == "function_call" and calls:
                items.append(item | calls.pop(0))
            elif item.get("type") in ("reasoning", "message"):
                items.append(item)
        if reply.text.strip() and not any(item["type"] == "message" for item in items):
            items.insert(0, {"type": "message", "role": "assistant", "content": reply.text})
        return items + calls

    def results(self, results: list[tuple[ToolResult, MessageContent]]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": safe_name(result.call_id), "output": _parts(content)}
            for result, content in results
        ]


def _parts(content: MessageContent) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": picture.url, "detail": "auto"} for picture in content.pictures]
    return [{"type": "input_text", "text": content.text}, *images] if images else content.text


def _function_call(call: ToolCall) -> Json:
    names = {"call_id": safe_name(call.id), "name": safe_name(call.name)}
    return {"type": "function_call", **names, "arguments": valid_arguments(call)}


class ResponsesReader(ReplyReader):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._items: list[Json] = []

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.text.append(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.thinking.append(event["delta"])
            case "response.reasoning_summary_part.added" if self.thinking:
                self.thinking.append("\n\n")
            case "response.output_item.added" if event["item"].get("type") == "message" and self.text:
                self.text.append("\n\n")
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete":
                self._finish(event["response"], complete=event["type"] == "response.completed")
            case "response.failed":
                raise failure_from_error(self.model.endpoint, event["response"].get("error") or "the response failed")
            case None if event.get("object") == "response":
                self._finish(event, complete=event.get("status") == "completed")
            case "error":
                raise failure_from_error(self.model.endpoint, event)

    def native(self) -> tuple[Json, ...]:
        """Returns the output items, without what the reply's calls hold already."""
        return tuple(
            {key: value for key, value in item.items() if key not in ("call_id", "name", "arguments")}
            for item in self._items
            # Nothing is stored on the server, so it could not look up reasoning by its id alone.
            if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
        )

    def _finish(self, response: Json, complete: bool) -> None:
        self._items = self._items or response.get("output") or []
        for item in self._items:
            if item["type"] == "function_call":
                arguments = [item.get("arguments") or ""]
                self.calls.append(PartialCall(item.get("call_id") or "", item.get("name") or "", arguments))
        if not self.text:
            messages = (item for item in self._items if item["type"] == "message")
            self.text += [part.get("text") or "" for item in messages for part in item["content"]]
        self.usage = responses_usage(response.get("usage") or {})
        if complete and all(item.get("status") != "incomplete" for item in self._items):
            self.stop = "complete"
        else:
            filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
            self.stop = "filtered" if filtered else "output_limit"
        self.ended = True
