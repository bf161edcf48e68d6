"""A scripted model on loopback that bills requests as an exact-prefix cache would."""

from __future__ import annotations

import json
import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

TOKEN_BYTES = 4
MISS_TO_HIT_PRICE = 50

Json = dict[str, Any]
Call = tuple[str, Json]


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    tokens_per_second: float | None = None  # None sends everything at once.
    status: int = 200
    cut_after_events: int | None = None  # Drops the connection mid-stream.


@dataclass
class Request:
    body: Json
    prompt: bytes
    cached: int
    arrived: float
    answered: float = 0.0

    @property
    def bill(self) -> float:
        """Input cost in uncached-token equivalents."""
        missed = len(self.prompt) - self.cached
        return (missed + self.cached / MISS_TO_HIT_PRICE) / TOKEN_BYTES


def prompt_of(body: Json) -> bytes:
    """What a provider would tokenize, in order."""
    history = body.get("messages") or body.get("input") or []
    parts = [body.get("instructions", ""), body.get("tools", []), *history]
    return "\n".join(json.dumps(part, ensure_ascii=False) for part in parts).encode()


class PrefixCache:
    """DeepSeek's rule: only a whole stored prefix hits. It stores each input, and where two inputs part."""

    def __init__(self) -> None:
        self._stored: list[bytes] = []

    def look_up_and_store(self, prompt: bytes) -> int:
        hit = next((len(unit) for unit in self._stored if prompt.startswith(unit)), 0)
        longest = self._stored[0] if self._stored else b""
        fork = [] if hit == len(longest) else [os.path.commonprefix([prompt, longest])]  # noqa: RUF071 - bytes
        self._stored = sorted([*self._stored, *fork, prompt], key=len, reverse=True)
        return hit


def pieces(reply: Reply) -> Iterator[str]:
    if reply.tokens_per_second is None:
        yield from filter(None, [reply.text])
        return
    began = time.monotonic()
    for count, start in enumerate(range(0, len(reply.text), TOKEN_BYTES)):
        time.sleep(max(0.0, began + count / reply.tokens_per_second - time.monotonic()))
        yield reply.text[start : start + TOKEN_BYTES]


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:16]}"


def chat_usage(request: Request) -> Json:
    total, hit = len(request.prompt) // TOKEN_BYTES, request.cached // TOKEN_BYTES
    return {
        "prompt_tokens": total, "completion_tokens": 10, "total_tokens": total + 10,
        "prompt_cache_hit_tokens": hit, "prompt_cache_miss_tokens": total - hit,
        "prompt_tokens_details": {"cached_tokens": hit},
    }  # fmt: skip


def chat_calls(reply: Reply) -> list[Json]:
    return [
        {"index": index, "id": new_id("call"), "type": "function",
         "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(reply.calls)
    ]  # fmt: skip


def chat_whole(request: Request, reply: Reply) -> Json:
    calls = chat_calls(reply)
    message = {"role": "assistant", "content": reply.text, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": new_id("chat"), "object": "chat.completion", "created": 0, "model": "scripted",
            "choices": [choice], "usage": chat_usage(request)}  # fmt: skip


def chat_events(request: Request, reply: Reply) -> Iterator[Json | str]:
    head = {"id": new_id("chat"), "object": "chat.completion.chunk", "created": 0, "model": "scripted"}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    yield from (chunk({"content": piece}) for piece in pieces(reply))
    yield from (chunk({"tool_calls": [call]}) for call in chat_calls(reply))
    yield {**chunk({}, "tool_calls" if reply.calls else "stop"), "usage": chat_usage(request)}
    yield "[DONE]"


def responses_events(request: Request, reply: Reply) -> Iterator[Json | str]:
    response = {"id": new_id("resp")}
    yield {"type": "response.created", "response": response}
    if reply.text:
        item: Json = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        for piece in pieces(reply):
            yield {"type": "response.output_text.delta", "item_id": item["id"],
                   "output_index": 0, "content_index": 0, "delta": piece}  # fmt: skip
        item = {**item, "content": [{"type": "output_text", "text": reply.text}]}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    for index, (name, arguments) in enumerate(reply.calls, start=bool(reply.text)):
        item = {"type": "function_call", "call_id": new_id("call"), "name": name,
                "arguments": json.dumps(arguments)}  # fmt: skip
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    total = len(request.prompt) // TOKEN_BYTES
    usage = {"input_tokens": total, "output_tokens": 10, "total_tokens": total + 10,
             "input_tokens_details": {"cached_tokens": request.cached // TOKEN_BYTES}}  # fmt: skip
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


class ScriptedModel:
    """Answers tool-bearing requests from a queue, then by `otherwise`; side requests (titles) get one word."""

    def __init__(self) -> None:
        self.steps: list[Request] = []
        self.side_requests: list[Request] = []
        self.otherwise: Callable[[Request], Reply] = lambda _: Reply("Nothing more.")
        self._replies: deque[Reply] = deque()
        self._cache = PrefixCache()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.handle_error = lambda *_: None  # Clients hang up when killed.
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def will_say(self, replies: Iterable[Reply]) -> None:
        self._replies.extend(replies)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _admit(self, body: Json, arrived: float) -> tuple[Request, Reply]:
        prompt = prompt_of(body)
        with self._lock:
            request = Request(body, prompt, self._cache.look_up_and_store(prompt), arrived)
            if not body.get("tools"):
                self.side_requests.append(request)
                return request, Reply("Work")
            self.steps.append(request)
            return request, self._replies.popleft() if self._replies else self.otherwise(request)

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def log_message(self, *_: Any) -> None:
                pass

            def do_GET(self) -> None:
                self.send_json(200, {"object": "list", "data": [{"id": "scripted"}], "models": []})

            def do_POST(self) -> None:
                raw = self.rfile.read(int(self.headers["Content-Length"]))
                arrived = time.monotonic()
                request, reply = model._admit(json.loads(raw), arrived)
                if reply.status != 200:
                    self.send_json(reply.status, {"error": {"message": reply.text}})
                elif not request.body.get("stream"):
                    self.send_json(200, chat_whole(request, reply))
                else:
                    events = responses_events if self.path.endswith("/responses") else chat_events
                    self.send_stream(events(request, reply), reply.cut_after_events)
                request.answered = time.monotonic()

            def send_json(self, status: int, payload: Json) -> None:
                data = json.dumps(payload).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def send_stream(self, events: Iterator[Json | str], cut_after: int | None) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                for count, event in enumerate(events):
                    if count == cut_after:
                        self.close_connection = True
                        return
                    data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
                self.wfile.write(b"0\r\n\r\n")

        return Handler
