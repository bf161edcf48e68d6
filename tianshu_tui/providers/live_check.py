"""Proves a model, for set-up and `doctor --live`, with a few small requests that hold nothing of the user's."""

import asyncio
import json
import platform
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from tianshu_tui import __version__
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.money import money
from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Message, Prefix, Reply, ToolResult, ToolSpec, Usage, UserMessage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.findings import MISSING, OK, PROBLEM, Finding
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.connect import ProviderConnection
from tianshu_tui.providers.failures import unused_address_note
from tianshu_tui.providers.hide_keys import hide_keys

MAX_REPLY_TOKENS = 2000
CACHE_WAIT_SECONDS = 3  # DeepSeek takes seconds to store a prefix.
# Most providers cache nothing under 1,024 tokens, and these lines come to about 1,400.
_PADDING = "".join(f"Line {number} is here only to make the prompt long enough to cache.\n" for number in range(85))
_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
_PREFIX = Prefix(f"You test a connection. Be brief.\n{_PADDING}", (ToolSpec("get_code", "Looks up a code.", _SCHEMA),))
_TOOL_ADVICE = (
    "Choose a model that can call tools, and turn that on in a local server: --jinja in llama.cpp, "
    "--enable-auto-tool-choice and --tool-call-parser in vLLM."
)


class _Answer(Value):
    reply: Reply
    seconds: float
    retries: tuple[str, ...]


class LiveCheck:
    def __init__(self, catalog: Catalog, name: str | None, home: Path) -> None:
        self._masker = Masker()
        credentials = Credentials(home, self._masker)
        hide_keys(catalog, credentials, self._masker)
        self._model = catalog.resolve(name)
        self._connection = ProviderConnection(self._model, credentials)
        self._history: list[Message] = []
        self._session_id = secrets.token_hex(8)
        self._usage = Usage()

    @property
    def heading(self) -> str:
        """It names no private host, so that it can go into a public ticket."""
        endpoint = self._model.endpoint
        place = f", at the address in {endpoint.url_env}" if endpoint.url_env else ""
        note = unused_address_note(endpoint)
        system = f"Tianshu {__version__}, Python {platform.python_version()}, {platform.system()}"
        return f"{system}\n{self._model.name}, over the {endpoint.protocol} protocol{place}\n{note}".rstrip()

    async def results(self) -> AsyncGenerator[tuple[str, Finding], None]:
        async with aclosing(self._unmasked_results()) as results:
            async for row, result in results:
                yield row, Finding(result.state, self._masker.mask(result.detail))

    async def _unmasked_results(self) -> AsyncGenerator[tuple[str, Finding], None]:
        async with aclosing(self._connection):
            stage = "stream"
            try:
                first = await self._ask(UserMessage('Call get_code with the name "door", then tell me the code.'))
                yield stage, _stream(first)
                yield "call", _call(first.reply)
                stage, code = "result", str(100_000 + secrets.randbelow(900_000))
                second = await self._ask(*_follow_up(first.reply, f"The code is {code}."))
                if first.reply.calls:
                    yield stage, _result(second.reply, code)
                yield "reasoning", self._reasoning(first.reply, second)
                stage = "cache"
                yield stage, await self._cache(second.reply)
            except ProviderError as error:
                yield stage, Finding(PROBLEM, str(error))
            if self._usage.input_tokens:
                yield "price", self._price()

    async def _ask(self, *messages: Message) -> _Answer:
        self._history += messages
        model = self._model
        # The lowest effort is the cheapest, but only a vendor that we know is sure to take one.
        effort = next((level for level in model.efforts if level != "none"), None) if model.endpoint.listed else None
        # A limit under a fixed thinking budget would be refused.
        limit = None if "budget_tokens" in json.dumps(model.body) else MAX_REPLY_TOKENS
        request = Request(_PREFIX, list(self._history), self._session_id, effort, model.name, limit)
        started, parts = time.monotonic(), [part async for part in self._connection.stream(request)]
        *before, reply = parts
        assert isinstance(reply, Reply)
        self._history.append(reply)
        self._usage += reply.usage
        retries = tuple(part.reason for part in before if isinstance(part, RetryScheduled))
        return _Answer(reply, time.monotonic() - started, retries)

    def _reasoning(self, first: Reply, second: _Answer) -> Finding:
        if not (first.thinking or first.native):
            return Finding(OK, "The model gave none, so there was none to send back")
        if refusal := next((reason for reason in second.retries if "rejected" in reason), None):
            return Finding(MISSING, f"{refusal} Sessions do the same. Another protocol may keep the reasoning.")
        return Finding(OK, "It was sent back, and accepted")

    async def _cache(self, reply: Reply) -> Finding:
        if not reply.usage.cached_tokens:
            await asyncio.sleep(CACHE_WAIT_SECONDS)
            reply = (await self._ask(*_follow_up(reply, "Done."))).reply
        if (usage := reply.usage).cached_tokens:
            return Finding(OK, f"{usage.cached_tokens:,} of {usage.input_tokens:,} tokens came from the cache")
        advice = (
            "Some models cache only prompts of over 4,096 tokens, so look at /cost in a real session. Behind a "
            "gateway, Claude needs the protocol `anthropic`; vLLM reports hits with --enable-prompt-tokens-details."
        )
        return Finding(MISSING, f"No hit was reported. {advice}")

    def _price(self) -> Finding:
        usage, model = self._usage, self._model
        counts = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
        counts += ", estimated since the server gave no counts" if usage.estimated else ""
        if model.priced or usage.cost_usd:
            return Finding(OK, f"This check cost {money(usage.cost_usd)}, for {counts}")
        fix = f"Give it a price under provider.providers.{model.endpoint.name}.models."
        return Finding(MISSING, f"The model has no price, so cost limits do not apply. {fix} It used {counts}.")


def _follow_up(reply: Reply, output: str) -> list[Message]:
    return [ToolResult(call.id, call.name, output) for call in reply.calls] or [UserMessage("Say OK.")]


def _stream(answer: _Answer) -> Finding:
    retries = "".join(f" It was retried: {reason}" for reason in dict.fromkeys(answer.retries))
    return Finding(OK, f"A whole reply came in {answer.seconds:.1f} s.{retries}")


def _call(reply: Reply) -> Finding:
    if any("door" in call.arguments.lower() for call in reply.calls):
        return Finding(OK, "The model called a tool, with the right argument")
    if reply.stop == "output_limit":
        return Finding(PROBLEM, "The model was still writing at its output limit. Lower its effort, or choose another.")
    what = "the wrong argument" if reply.calls else f"no call, but this text: {reply.text[:200]!r}"
    return Finding(PROBLEM, f"The model sent {what}. {_TOOL_ADVICE}")


def _result(reply: Reply, code: str) -> Finding:
    if code in reply.text.replace(",", ""):
        return Finding(OK, "The model read the call's result")
    advice = "Its chat template may drop tool results. Use the model's own template, or choose another model."
    return Finding(PROBLEM, f"The model did not repeat what the tool returned. {advice}")
