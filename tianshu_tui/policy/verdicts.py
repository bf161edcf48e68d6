"""The three answers, and how several become one."""

from collections.abc import Iterable

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.policy.rules import Rule

BYPASS = "--bypass"
MOST_FLAGS = 5


class Allow(Value):
    reason: str


class Ask(Value):
    reason: str
    grants: tuple[Rule, ...] = ()  # What "allow for this session" adds to the allow rules.
    scope: str = ""  # The grants, in words.
    flag: str = BYPASS  # What would let a headless run do it; where no flag would, "removing the rule …".
    each_time: bool = True


class Deny(Value):
    reason: str


Decision = Allow | Ask | Deny


def strictest(decisions: Iterable[Decision], otherwise: Allow) -> Decision:
    """Stops at the first refusal, so that what is costly to find out can come last."""
    asks: list[Ask] = []
    allowed = None
    for decision in decisions:
        if isinstance(decision, Deny):
            return decision
        if isinstance(decision, Ask):
            asks.append(decision)
        else:
            allowed = allowed or decision
    if not asks:
        return allowed or otherwise
    worst = min(asks, key=lambda ask: (not ask.each_time, not ask.grants))
    return replace(worst, flag=_together([ask.flag for ask in asks]))


def advised(decision: Decision, advice: Decision) -> Decision:
    """A hook can tighten any decision, but loosens only a question that could be answered for the whole session."""
    if isinstance(decision, Deny):
        return decision
    if isinstance(decision, Ask) and isinstance(advice, Ask):
        return replace(advice, reason=f"{advice.reason} {decision.reason}")
    return decision if isinstance(decision, Ask) and decision.each_time and isinstance(advice, Allow) else advice


def _together(flags: list[str]) -> str:
    flags = list(dict.fromkeys(flags))
    if removal := next((flag for flag in flags if not flag.startswith("-")), None):
        return removal
    if BYPASS in flags or len(flags) > MOST_FLAGS:
        # Bypass alone refuses the file tools outside the project.
        return " ".join([BYPASS, *(flag for flag in flags if flag.startswith("--add-dir"))])
    return " ".join(flags)
