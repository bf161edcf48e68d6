"""The tests' scripted model, billing each request as an exact-prefix cache would."""

from __future__ import annotations

import json
import os
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import msgspec

from tests.support.model import Scripted, ScriptedModel
from tests.support.received import Received
from tests.support.streams import chat_whole

TOKEN_BYTES = 4
MISS_TO_HIT_PRICE = 50

Call = tuple[str, dict[str, Any]]


def reply(text: str = "", calls: Sequence[Call] = (), tokens_per_second: float | None = None) -> Scripted:
    """Without a rate, everything is sent at once."""
    split = partial(_paced, tokens_per_second) if tokens_per_second else _whole
    return Scripted(text, calls=list(calls), split=split, new_id=_long_id)


def _whole(text: str) -> list[str]:
    return [text] if text else []


def _paced(tokens_per_second: float, text: str) -> Iterator[str]:
    began = time.monotonic()
    for count, start in enumerate(range(0, len(text), TOKEN_BYTES)):
        time.sleep(max(0.0, began + count / tokens_per_second - time.monotonic()))
        yield text[start : start + TOKEN_BYTES]


def _long_id(kind: str) -> str:
    """Agents send ids back, and pay for them."""
    return f"{kind}_{uuid.uuid4().hex[:16]}"


class Billed(Received):
    cached = 0  # Bytes.

    @cached_property
    def body(self) -> dict[str, Any]:
        return msgspec.json.decode(self.raw)

    @cached_property
    def prompt(self) -> bytes:
        """What a provider would tokenize, in order."""
        parts = [self.body.get("instructions", ""), self.body.get("tools", []), *self.messages]
        return "\n".join(json.dumps(part, ensure_ascii=False) for part in parts).encode()

    @property
    def bill(self) -> float:
        """Input cost in uncached-token equivalents."""
        missed = len(self.prompt) - self.cached
        return (missed + self.cached / MISS_TO_HIT_PRICE) / TOKEN_BYTES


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


class BillingModel(ScriptedModel):
    """The script answers the steps, which carry tools. Side requests, such as for a title, get one word.

    No request is checked for what a provider would refuse: the model's own time is a part of every figure.
    """

    _request_type = Billed

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Billed] = []
        self.pages["/v1/models"] = {"object": "list", "data": [{"id": "scripted"}], "models": []}
        self.otherwise = lambda _: reply("Nothing more.")
        self._prefixes: defaultdict[str, PrefixCache] = defaultdict(PrefixCache)  # By model.
        self._lock = threading.Lock()

    def _answer(self, request: Billed) -> Scripted:
        with self._lock:
            request.cached = self._prefixes[request.body["model"]].look_up_and_store(request.prompt)
            self.requests.append(request)
            answer = reply("Work")
            if request.body.get("tools"):
                self.steps.append(request)
                answer = self._script.popleft() if self._script else self.otherwise(request)
        if request.body.get("stream"):
            return answer
        whole = chat_whole(request, answer, self._cached_tokens(request))
        return Scripted(body=whole, headers={"Content-Type": "application/json"})

    def _cached_tokens(self, request: Billed) -> int:
        return request.cached // TOKEN_BYTES
