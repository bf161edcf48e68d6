"""Adds up what a session has spent. A rewind refunds nothing, so every branch of the log counts."""

from collections.abc import Callable

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import CacheMissed, Reply, Spent, TurnEnded, Usage, UserMessage
from tianshu_tui.session.log import Record

PriceFunction = Callable[[str, Usage, float], float]  # Takes a model, its usage and the time. Returns the cost.
WARMING = "keep warm"  # The purpose of a request that only keeps the cache alive.


class Charge(Value):
    """The cost of one request."""

    turn: int
    at: float
    purpose: str
    model: str
    usage: Usage
    cost: float  # In the user's currency.
    miss: CacheMissed | None = None


class Ledger:
    def __init__(self, pricer: PriceFunction) -> None:
        self.charges: list[Charge] = []
        self.usage = Usage()
        self.cost = 0.0
        self.longest_reply = 0
        self._pricer = pricer
        self._turn = 0
        self._in_turn = False

    def add(self, record: Record) -> None:
        match entry := record.entry:
            case UserMessage():
                self._turn += not self._in_turn
                self._in_turn = True
            case TurnEnded():
                self._in_turn = False
            case Reply() | Spent() if entry.usage.input_tokens:
                purpose = entry.purpose if isinstance(entry, Spent) else "step"
                cost = self._pricer(entry.model, entry.usage, record.at)
                self.charges.append(Charge(self._turn, record.at, purpose, entry.model, entry.usage, cost))
                self.usage += entry.usage
                self.cost += cost
                self.longest_reply = max(self.longest_reply, entry.usage.output_tokens)
            case CacheMissed() if self.charges:
                self.charges[-1] = replace(self.charges[-1], miss=entry)
