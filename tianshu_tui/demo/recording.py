"""The recorded model. Its words are fixed; the tools that it calls are real."""

import asyncio
import json
import re
import shlex
import sys
from collections.abc import AsyncGenerator
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import CallStatus, Json, Reply, ToolCall, ToolResult, Usage, UserMessage
from tianshu_tui.protocol.events import TextStreamed
from tianshu_tui.protocol.interfaces import Request, StreamPart

NAME = "demo/recording"
_PYTHON = Path(sys.executable).resolve()  # Our virtual environment may be in a folder that the sandbox hides.
_TESTS = {"command": f"{shlex.quote(_PYTHON.as_posix())} -B -m unittest -v"}
_FIX = {
    "path": "cart.py",
    "old_string": "subtotal(items) > FREE_SHIPPING_FROM",
    "new_string": "subtotal(items) >= FREE_SHIPPING_FROM",
}
_HINT = "For a real model, leave the demo and run `tianshu` in a project of your own."

# Each step has the model's text, a tool, its arguments, and the status that the call must end with.
_STEPS: list[tuple[str, str, Json, CallStatus]] = [
    (
        "*This is a recording: no model is called. The tools are real, and work in a temporary project.*\n\n"
        "I'll run the tests to see what fails.",
        "bash",
        _TESTS,
        "failed",
    ),
    ("An order of exactly 50.00 is charged for shipping. Where is that decided?", "grep", {"pattern": "FREE_"}, "ok"),
    ("", "read_file", {"path": "cart.py"}, "ok"),
    ("Shipping is meant to be free **from** 50.00, but `>` leaves the boundary out.", "edit_file", _FIX, "ok"),
    ("Now the tests again.", "bash", _TESTS, "ok"),
]
_FIXED = f"""\
## Fixed

`shipping()` in `cart.py` charged an order of exactly 50.00:

```python
return 0 if subtotal(items) >= FREE_SHIPPING_FROM else SHIPPING
```

All three tests pass. That was the whole recording. {_HINT}"""
_UNEXPECTED_RESULT = f"That step did not go as recorded. A real model would adapt; a recording stops here. {_HINT}"
_NO_ANSWER = f"This is only a recording, so it cannot answer that. {_HINT}"


class RecordedModel:
    def __init__(self, seconds_per_word: float) -> None:
        self._seconds_per_word = seconds_per_word

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        text, calls = _next_step(request)
        for word in re.findall(r"\S+\s*", text):
            await asyncio.sleep(self._seconds_per_word)
            yield TextStreamed(word)
        reply = Reply(text, calls=calls, model=NAME)
        sent = estimate_tokens(request.prefix) + sum(map(estimate_tokens, request.messages))
        # A reply without counts is not a request to /cost and the cockpit, so they are estimated, as for any provider.
        yield replace(reply, usage=Usage(sent, output_tokens=estimate_tokens(reply), estimated=True))

    def encode(self, request: Request) -> bytes:
        return dumps(request)

    def fingerprint(self) -> list[tuple[str, int]]:
        return []

    def sibling(self) -> "RecordedModel":
        return self

    async def aclose(self) -> None:
        pass


def _next_step(request: Request) -> tuple[str, tuple[ToolCall, ...]]:
    results = [message for message in request.messages if isinstance(message, ToolResult)]
    if sum(isinstance(message, UserMessage) for message in request.messages) > 1:
        return _NO_ANSWER, ()
    if results and results[-1].status != _STEPS[len(results) - 1][3]:
        return _UNEXPECTED_RESULT, ()
    if len(results) == len(_STEPS):
        return _FIXED, ()
    text, tool, arguments, _ = _STEPS[len(results)]
    return text, (ToolCall(f"step-{len(results)}", tool, json.dumps(arguments)),)
