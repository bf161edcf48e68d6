"""Bills one conversation's requests as its provider would, at the catalog's prices."""

import time
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from benchmarks.replay.clock import START
from tianshu_tui.prompt.cache_misses import common_prefix_length
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import Message, Prefix, Reply, Usage
from tianshu_tui.providers.catalog import Model

PARTS = ("carried", "new input", "output", "after expiry", "warming")


class Billing:
    """A request hits the whole of the last one, or else only the prefix, or nothing once the cache has expired."""

    def __init__(self, model: Model) -> None:
        self.dollars: Counter[str] = Counter()
        self.warm_breaks = 0
        self.was_compacted = False  # Set by the caller for the one request that is meant to break the prefix.
        self._model = model
        self._is_anthropic = model.endpoint.protocol == "anthropic"
        self._prefix: Prefix | None = None
        self._messages: list[Message] = []
        self._totals = [0]  # The tokens up to the end of the prefix, and of each message.
        self._reply: Reply | None = None
        self._used_at = 0.0

    def tokens(self, message: Message) -> int:
        """Anthropic is sent no reasoning that has lost its signature."""
        is_unsigned = self._is_anthropic and isinstance(message, Reply) and not message.native
        return estimate_tokens(replace(message, thinking="") if is_unsigned else message)

    def charge(self, prefix: Prefix, messages: Sequence[Message], reply: Reply | None, output: int) -> Usage:
        """`reply` is None for a request that only keeps the cache warm."""
        has_expired = self._prefix is not None and time.time() - self._used_at > self._model.cache_seconds
        cached, breaks = self._look_up(prefix, list(messages))
        self.warm_breaks += breaks and not has_expired and not self.was_compacted
        self._reply, self._used_at, self.was_compacted = reply or self._reply, time.time(), False
        total, cached = self._totals[-1], 0 if has_expired else cached
        usage = Usage(total, cached, total - cached if self._is_anthropic else 0, output)
        cost = self._model.cost(usage, START)
        if reply is None:
            self.dollars["warming"] += cost
        else:
            carried = self._model.cost(Usage(cached, cached), START)
            written = self._model.cost(Usage(output_tokens=output), START)
            rest = "after expiry" if has_expired else "new input"
            self.dollars.update({"carried": carried, "output": written, rest: cost - carried - written})
        return replace(usage, cost_usd=cost)

    def _is_last_reply(self, message: Message) -> bool:
        return isinstance(message, Reply) and replace(message, usage=Usage()) == self._reply

    def _look_up(self, prefix: Prefix, messages: list[Message]) -> tuple[int, bool]:
        """Stores the request. Returns the tokens that it shares with a stored one, and whether it broke the last."""
        is_first, same_prefix = self._prefix is None, prefix == self._prefix
        extends = same_prefix and common_prefix_length(self._messages, messages) == len(self._messages)
        if not extends:
            self._prefix, self._messages, self._totals = prefix, [], [estimate_tokens(prefix)]
        cached, added = self._totals[-1] if same_prefix else 0, messages[len(self._messages) :]
        if extends and not self._is_anthropic and added and self._is_last_reply(added[0]):
            cached += self.tokens(added[0])  # DeepSeek also stores a prefix at the end of its own output.
        for message in added:
            self._totals.append(self._totals[-1] + self.tokens(message))
        self._messages = messages
        return cached, not (extends or is_first)
