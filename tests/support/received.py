"""A request as the scripted model sees it, on any of the three protocols, and what a real provider would refuse."""

import hashlib
import json
import re
import time
from dataclasses import dataclass, field
from functools import cached_property

PROTOCOLS = ("openai", "anthropic", "responses")
_PATHS = {"completions": "openai", "messages": "anthropic", "responses": "responses"}


@dataclass
class Received:
    raw: bytes
    headers: dict
    path: str = "/v1/chat/completions"
    client_port: int = 0
    arrived: float = field(default_factory=time.monotonic, compare=False)
    answered: float = field(default=0.0, compare=False)  # When the last byte of the answer went out.

    @property
    def protocol(self):
        return _PATHS[self.path.partition("?")[0].rpartition("/")[2]]

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        """In the protocol's own shape."""
        return self.body["input" if self.protocol == "responses" else "messages"]

    @cached_property
    def prompt(self):
        """What a provider would tokenize, in order. Cache marks are no part of it."""
        return "\n".join(self._lines)

    @property
    def tokens(self):
        return len(self.prompt) // 4

    @property
    def user_texts(self):
        """Prompts and notices, each by itself even if they share a message."""
        texts = (value for kind, _, value in self._history if kind == "user")
        return [part for text in texts for part in re.split(r"(?<=</notice>)\n\n|\n\n(?=<notice>)", text)]

    @property
    def tool_results(self):
        return [value for kind, _, value in self._history if kind == "result"]

    @property
    def last_tool_result(self):
        return self.tool_results[-1]

    @property
    def signature(self):
        """Binds reasoning to the conversation that led to it."""
        return hashlib.sha256(self.prompt.encode()).hexdigest()

    @property
    def objection(self):
        """Why a strict provider would answer 400, if it would."""
        try:
            self.prompt.encode()
        except UnicodeEncodeError:
            return "The request holds a lone surrogate."
        return self._unpaired_call() or (self._bad_block() if self.protocol == "anthropic" else self._bad_message())

    @cached_property
    def _lines(self):
        head = [self.body.get("tools"), *([self.body.get("system")] if self.protocol == "anthropic" else ())]
        lines = [json.dumps(part, ensure_ascii=False) for part in [*head, *self.messages]]
        return [line.replace(', "cache_control": {"type": "ephemeral"}', "") for line in lines]

    @cached_property
    def _history(self):
        """(kind, call id, text or arguments), in order."""
        return [item for message in self.messages for item in _items(message)]

    def _unpaired_call(self):
        seen, waiting = set(), set()
        for kind, call_id, value in self._history:
            if kind == "call":
                if not call_id or call_id in seen:
                    return f"The call id {call_id!r} is empty or not unique."
                if not isinstance(_parsed(value), dict):
                    return f"The arguments of {call_id} are not a JSON object."
                seen.add(call_id)
                waiting.add(call_id)
            elif kind == "result":
                if call_id not in waiting:
                    return f"The result for {call_id} answers no call."
                waiting.remove(call_id)
            elif kind == "user" and waiting:
                break
        return f"The calls {sorted(waiting)} have no result." if waiting else None

    def _bad_message(self):
        for message in self.messages:
            if message.get("role") == "assistant" and not (message.get("content") or message.get("tool_calls")):
                return "An assistant message needs content or tool calls."
        return None

    def _bad_block(self):
        if self.raw.count(b'"cache_control":') > 4:
            return "At most 4 blocks may have cache_control."
        if self.messages[-1]["role"] != "user":
            return "The conversation must end with a user message."
        earlier = hashlib.sha256("\n".join(self._lines[:2]).encode())
        for message, line in zip(self.messages, self._lines[2:], strict=True):
            for block in _blocks(message["content"]) or [{"type": "text", "text": ""}]:
                if block["type"] == "text" and not block["text"].strip():
                    return "Text content blocks must be non-empty."
                if block["type"] == "tool_use" and not re.fullmatch(r"[\w-]+", block["id"] + block["name"], re.ASCII):
                    return "A tool_use id or name does not match the pattern."
                if block["type"] == "thinking" and block["signature"] != earlier.hexdigest():
                    return "This thinking block is bound to a different conversation."
            earlier.update(f"\n{line}".encode())
        return None


def _items(message):
    if message.get("type") == "function_call":
        yield "call", message["call_id"], message["arguments"]
    elif message.get("type") == "function_call_output":
        yield "result", message["call_id"], _text(message["output"])
    elif message.get("role") == "tool":
        yield "result", message["tool_call_id"], _text(message["content"])
    elif message.get("role") in ("user", "assistant"):
        for block in _blocks(message.get("content") or ""):
            if block["type"] == "tool_use":
                yield "call", block["id"], json.dumps(block["input"])
            elif block["type"] == "tool_result":
                yield "result", block["tool_use_id"], _text(block["content"])
            elif "text" in block:
                yield message["role"], None, block["text"]
        for call in message.get("tool_calls", ()):
            yield "call", call["id"], call["function"]["arguments"]


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content):
    return "".join(block.get("text", "") for block in _blocks(content))


def _parsed(arguments):
    try:
        return json.loads(arguments, parse_constant=int)
    except ValueError:
        return None
