"""Computes what a request costs."""

import time
from typing import Literal

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Usage

Currency = Literal["USD", "CNY"]


class Price(Value):
    """Per million tokens. Without a rate of their own, cached and written tokens cost as much as other input."""

    input: float
    output: float
    cached: float | None = None
    written: float | None = None


class Surcharge(Value):
    """Multiplies the rates of a whole request whose prompt is longer than `above` tokens."""

    above: int
    input: float
    output: float


class Tariff(Value):
    dollars: Price
    yuan: Price | None = None
    long_context: Surcharge | None = None
    peak_hours: tuple[int, ...] = ()  # UTC, Monday to Friday. Every other hour costs half.

    def cost(self, usage: Usage, at: float, price: Price) -> float:
        uncached = max(0, usage.input_tokens - usage.cached_tokens - usage.written_tokens)
        prompt = (
            uncached * price.input
            + usage.cached_tokens * (price.input if price.cached is None else price.cached)
            + usage.written_tokens * (price.input if price.written is None else price.written)
        )
        output = usage.output_tokens * price.output
        if self.long_context and usage.input_tokens > self.long_context.above:
            prompt, output = prompt * self.long_context.input, output * self.long_context.output
        return (prompt + output) / (2e6 if self._off_peak(at) else 1e6)

    def _off_peak(self, at: float) -> bool:
        moment = time.gmtime(at)
        return bool(self.peak_hours) and (moment.tm_wday >= 5 or moment.tm_hour not in self.peak_hours)
