"""Decides when a lease has expired, and when a worker counts as offline."""

import time

from tianshu_tui.base.values import Value


class LeaseClock(Value):
    seconds: float
    healthy_since: float  # Before this time, workers may have been unable to renew their leases.

    def from_now(self) -> float:
        return time.time() + self.seconds

    @property
    def cutoff(self) -> float:
        """Leases that end before this time have expired. None expires until a full lease after an outage."""
        now = time.time()
        return now if now > self.healthy_since + self.seconds else 0

    def is_online(self, seen_at: float) -> bool:
        return seen_at > time.time() - self.seconds
