"""The Allow, Ask and Deny decisions, and how several of them combine into one."""

from collections.abc import Iterable

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.policy.rules import Rule

BYPASS = "--bypass"
MAX_FLAGS = 5


class Allow(Value):
    reason: str


class Ask(Value):
    reason: str
    grants: tuple[Rule, ...] = ()  # What "allow for this session" adds to the allow rules.
    scope: str = ""  # Describes the grants to the user.
    flag: str = BYPASS  # The flag that would let a headless run do this, or else "removing the rule …".
    always_ask: bool = True  # Neither a session grant nor a hook can waive the question.
    part: str = ""  # The part of a longer command that is the cause.


class Deny(Value):
    reason: str
    part: str = ""


Decision = Allow | Ask | Deny


def strictest(decisions: Iterable[Decision], otherwise: Allow) -> Decision:
    """Stops at the first Deny, so callers put their slow checks last."""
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
    worst = min(asks, key=lambda ask: (not ask.always_ask, not ask.grants))
    return replace(worst, flag=_combine_flags([ask.flag for ask in asks]))


def with_hook_advice(decision: Decision, advice: Decision) -> Decision:
    """A hook can tighten any decision, but can only waive a question that the user could allow for the session."""
    if isinstance(decision, Deny):
        return decision
    if isinstance(decision, Ask) and isinstance(advice, Ask):
        return replace(advice, reason=f"{advice.reason} {decision.reason}")
    return decision if isinstance(decision, Ask) and decision.always_ask and isinstance(advice, Allow) else advice


def _combine_flags(flags: list[str]) -> str:
    flags = list(dict.fromkeys(flags))
    if removal := next((flag for flag in flags if not flag.startswith("-")), None):
        return removal
    if BYPASS in flags or len(flags) > MAX_FLAGS:
        # Even with --bypass, the file tools need --add-dir to work outside the project.
        return " ".join([BYPASS, *(flag for flag in flags if flag.startswith("--add-dir"))])
    return " ".join(flags)
