"""Keeps requests within the cost limits: says how much the next one may cost, or stops before it."""

import asyncio
import math
import time
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.money import money
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Entry, Reply, Spent, Usage
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.providers.catalog import Model
from tianshu_tui.session.ledger import Ledger

SHORTEST_USEFUL_REPLY = 500
MARGIN = 1.5  # Text that no provider has counted yet may hold more tokens than we estimate.
FRAMING_TOKENS = 200  # A provider wraps messages and calls in tokens of its own.


class Limit(Struct):
    name: str  # Of the flag or the setting that sets it.
    usd: float
    spent: Callable[[], float]
    reset_at_usd: float = 0.0  # Spending counts from here, once the user has chosen to go on.

    @property
    def left(self) -> float:
        return self.usd + self.reset_at_usd - self.spent()


class TotalSpent:
    """Adds up the cost of new requests across sessions, for --max-cost."""

    def __init__(self) -> None:
        self.usd = 0.0

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Reply | Spent):
            self.usd += entry.usage.cost_usd


class Forecast(Value):
    """What a request may cost. Any request can miss the cache, so a limit never counts on a hit."""

    model: Model
    likely: Usage
    most_input: int
    least_output: int  # With less room for its reply than this, the request is not worth sending.

    @property
    def least_usd(self) -> float:
        """What must be left for the request to be sent."""
        return self.most_usd(self.least_output)

    def most_usd(self, max_tokens: int | None) -> float:
        output = max_tokens or self._longest_reply
        return self.model.cost(Usage(self.most_input, 0, self.most_input, output), time.time())

    def max_tokens_within(self, usd: float) -> int | None:
        """The longest reply that `usd` pays for, or None if it pays for any."""
        spare, each = usd - self.least_usd, self.most_usd(2) - self.most_usd(1)
        if not each or self.most_usd(None) <= usd:
            return None
        return self.least_output + max(0, int(spare / each))

    def needing(self, output_tokens: int) -> "Forecast":
        return replace(self, least_output=max(self.least_output, min(output_tokens, self._longest_reply)))

    @property
    def _longest_reply(self) -> int:
        return self.model.output_cap or self.model.context_window


class Budget:
    def __init__(self, limits: list[Limit], ledger: Ledger, asker: Asker, warn: Callable[[str], None]) -> None:
        self.limits = limits
        self._ledger = ledger
        self.asker = asker
        self.warn = warn
        self._held: dict[object, float] = {}  # The most that each request under way can cost.
        self._released = asyncio.Event()

    @property
    def free(self) -> float:
        """The dollars that are neither spent nor held."""
        return min((limit.left for limit in self.limits), default=math.inf) - sum(self._held.values())

    def forecast(self, model: Model, tokens: int, counted: int) -> Forecast:
        """`counted` is the part of `tokens` that the provider has counted in an earlier request and its reply."""
        cached = 0
        if counted and self._ledger.charges:
            last = self._ledger.charges[-1]
            if last.model == model.name and last.usage.cached_tokens and time.time() - last.at < model.cache_seconds:
                cached = min(last.usage.input_tokens, tokens)
        output = self._ledger.longest_reply or SHORTEST_USEFUL_REPLY
        likely = Usage(tokens, cached, tokens - cached, output, estimated=True)
        most_input = counted + math.ceil((tokens - counted) * MARGIN) + FRAMING_TOKENS
        return Forecast(model, likely, most_input, model.least_max_tokens).needing(SHORTEST_USEFUL_REPLY)

    async def admit(self, forecast: Forecast) -> float:
        """Returns the dollars that the request may cost, which are at least its `least_usd`."""
        model, cost = forecast.model, forecast.least_usd
        if self.limits and not model.priced and not self._ledger.usage.cost_usd:
            self.warn(f"{model.name} has no price, so cost limits do not apply. Give it a `price` in the config.")
        # Requests usually cost less than is held for them, so there may be room once they have ended.
        while self._held and self.free < cost:
            self._released.clear()
            await self._released.wait()
        for limit in self.limits:
            if cost <= limit.left:
                continue
            problem = (
                f"The next request could cost {money(cost)} or more, and exceed the {limit.name} limit of "
                f"{money(limit.usd)}; {money(limit.usd - limit.left)} is spent."
            )
            go_on = f"Allow another {money(more := max(limit.usd, cost))}"
            if await self.asker.ask(problem, (go_on, "Stop"), default="Stop") != go_on:
                raise TurnStopped("out_of_budget", f"{problem} Raise the limit to go on.")
            limit.reset_at_usd = limit.spent() + more - limit.usd
        return self.free

    def hold(self, spender: object, usd: float) -> None:
        self._held[spender] = usd

    def release(self, spender: object) -> None:
        self._held.pop(spender, None)
        self._released.set()
