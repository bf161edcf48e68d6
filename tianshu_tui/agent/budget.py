"""Stops before the request that would pass a cost limit."""

import time
from collections.abc import Callable

from msgspec import Struct

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.protocol.entries import Entry, Reply, Spent, Usage
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import money
from tianshu_tui.session.ledger import Ledger

FIRST_REPLY_TOKENS = 500
MARGIN = 1.25  # What has been added since the last request is only estimated.


class Limit(Struct):
    name: str  # Of the flag or the setting that sets it.
    usd: float
    spent: Callable[[], float]
    reset_at_usd: float = 0.0  # What had been spent when the user last chose to go on.


class TotalSpent:
    """Adds up the cost of new requests across sessions, for --max-cost."""

    def __init__(self) -> None:
        self.usd = 0.0

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Reply | Spent):
            self.usd += entry.usage.cost_usd


class Budget:
    def __init__(self, limits: list[Limit], ledger: Ledger, asker: Asker, warn: Callable[[str], None]) -> None:
        self.limits = limits
        self._ledger = ledger
        self.asker = asker
        self.warn = warn

    def forecast(self, model: Model, input_tokens: int, *, extends_last: bool) -> Usage:
        """Overestimates on purpose: it expects a cache hit only after a hit, and the longest reply so far."""
        cached = 0
        if extends_last and self._ledger.charges:
            last = self._ledger.charges[-1]
            if last.model == model.name and last.usage.cached_tokens and time.time() - last.at < model.cache_seconds:
                cached = min(last.usage.input_tokens, input_tokens)
        output = self._ledger.longest_reply or FIRST_REPLY_TOKENS
        return Usage(input_tokens, cached, input_tokens - cached, output, estimated=True)

    def has_room(self, usd: float) -> bool:
        return all(limit.spent() - limit.reset_at_usd + usd <= limit.usd for limit in self.limits)

    async def admit(self, model: Model, expected: Usage) -> None:
        if self.limits and not model.priced and not self._ledger.usage.cost_usd:
            self.warn(f"{model.name} has no price, so no cost limit can hold. Give it a `price` in the config.")
        for limit in self.limits:
            cost, spent = model.cost(expected, time.time()) * MARGIN, limit.spent() - limit.reset_at_usd
            if spent + cost <= limit.usd:
                continue
            problem = (
                f"The next request, at about {money(cost)}, would pass the {limit.name} limit of "
                f"{money(limit.usd)}; {money(spent)} is spent."
            )
            go_on = f"Allow another {money(max(limit.usd, cost))}"
            if await self.asker.ask(problem, (go_on, "Stop"), default="Stop") != go_on:
                raise TurnStopped("out_of_budget", f"{problem} Raise the limit to go on.")
            limit.reset_at_usd = limit.spent()
