"""Compares runs of the project's checks, to tell whether a team's wave broke something."""

from tianshu_tui.protocol.entries import CheckRan

_NAMED_FAILURES = 5


def is_worse(now: CheckRan, before: CheckRan | None) -> bool:
    was = before.outcome if before else None
    if now.outcome == "blocked":
        return was in ("passed", "failed")
    if now.outcome != "failed":
        return False
    if before is None or was != "failed":
        return True
    # A runner that named failures and now names none has crashed, or has too many.
    return not set(now.failures) <= set(before.failures) if now.failures else bool(before.failures)


def verdict(check: CheckRan | None) -> str:
    if check is None:
        return "Unverified: no check ran."
    names = f": {', '.join(check.failures[:_NAMED_FAILURES])}" if check.failures else ""
    return f"`{check.title}` {check.detail}{names}."
