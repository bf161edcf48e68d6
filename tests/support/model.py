"""The scripted model: a server on loopback that answers from a queue and keeps what it was sent."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

_call_numbers = count(1)


@dataclass
class Scripted:
    text: str = ""
    thinking: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); a string goes out as it is.
    finish: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None  # Drops the connection after this many events.
    hold: threading.Event | None = None  # The stream stalls after its text until this is set.

    def __add__(self, other):
        return Scripted(self.text + other.text, self.thinking + other.thinking, self.calls + other.calls)


def say(text, **how):
    return Scripted(text=text, **how)


def call(tool, /, **arguments):
    """Add calls and text with `+` to put them in one reply."""
    return Scripted(calls=[(tool, arguments)])


def fail(status, message, **headers):
    return Scripted(text=message, status=status, headers={k.replace("_", "-"): v for k, v in headers.items()})


@dataclass
class Received:
    raw: bytes
    headers: dict

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def prompt(self):
        """What a provider would tokenize, in order."""
        return "\n".join(json.dumps(part, ensure_ascii=False) for part in [self.body.get("tools"), *self.messages])

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def last_tool_result(self):
        return self.tool_results[-1]


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.otherwise = lambda request: fail(400, "The script has run out.")
        self._script = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._server.handle_error = lambda *_: None  # Clients hang up on purpose.
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def will(self, *replies):
        """A reply may be a function of the request, to act at the moment the model is asked."""
        self._script.extend(replies)

    @property
    def prefix_breaks(self):
        return sum(not after.prompt.startswith(before.prompt) for before, after in pairwise(self.requests))

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        self.requests.append(request)
        reply = self._script.popleft() if self._script else self.otherwise
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = Received(self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers))
        reply = self.server.model._answer(request)
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.status != 200:
            body = json.dumps({"error": {"message": reply.text}}).encode()
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for number, event in enumerate(_chat_events(request, reply)):
            if number == reply.cut_after:
                self.close_connection = True
                return
            data = f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")


def _pieces(text):
    size = max(16, len(text) // 50)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat_events(request, reply):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "chat", "object": "chat.completion.chunk", "created": int(time.time()), "choices": [choice]}

    yield from (chunk({"reasoning_content": piece}) for piece in _pieces(reply.thinking))
    yield from (chunk({"content": piece}) for piece in _pieces(reply.text))
    if reply.hold:
        reply.hold.wait(60)
    for index, (name, arguments) in enumerate(reply.calls):
        head = {"index": index, "id": f"call_{next(_call_numbers)}", "type": "function", "function": {"name": name}}
        yield chunk({"tool_calls": [head]})
        for piece in _pieces(arguments if isinstance(arguments, str) else json.dumps(arguments)):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    usage = {"prompt_tokens": len(request.prompt) // 4, "completion_tokens": 10}
    yield {**chunk({}, reply.finish or ("tool_calls" if reply.calls else "stop")), "usage": usage}
    yield "[DONE]"
