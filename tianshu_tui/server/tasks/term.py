"""When a lease has run out, and a worker counts as gone."""

import time

from tianshu_tui.base.values import Value


class Term(Value):
    seconds: float
    steady_since: float  # Before this, workers may have had no server to tell that they live.

    def from_now(self) -> float:
        return time.time() + self.seconds

    @property
    def cutoff(self) -> float:
        """A lease that lasts only until before this has run out."""
        now = time.time()
        return now if now > self.steady_since + self.seconds else 0

    def is_online(self, seen_at: float) -> bool:
        return seen_at > time.time() - self.seconds
