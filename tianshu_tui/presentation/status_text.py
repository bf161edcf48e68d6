"""The one-line messages and colour tones with which every front end reports an outcome."""

from pathlib import Path

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import Compacted, GoalChanged, Proof, TurnJudged
from tianshu_tui.protocol.panels import Tone

PROOF_TONES: dict[Proof, Tone] = {"verified": "good", "failed": "poor", "blocked": "fair", "unverified": "fair"}


def hit_rate_tone(hit_rate: float | None) -> Tone:
    return "plain" if hit_rate is None else "good" if hit_rate >= 0.8 else "fair" if hit_rate >= 0.4 else "poor"


def headline(entry: Compacted | TurnJudged | GoalChanged) -> str:
    """Empty for a change of goal that is no news, or that the end of the turn or a command already reports."""
    if isinstance(entry, Compacted) and entry.cache_expired:
        sizes = f"{entry.tokens_before:,} to about {entry.tokens_after:,} tokens"
        return f"The cache had expired, so old tool output was moved to files: from {sizes}."
    if isinstance(entry, Compacted):
        return f"Compacted from {entry.tokens_before:,} to about {entry.tokens_after:,} tokens: {entry.method}."
    if isinstance(entry, TurnJudged):
        return f"{pluralize(entry.files, 'file')} changed, {entry.verdict}: {entry.reason}."
    lead = {"active": "Sent back. ", "met": "The goal is met: ", "unchecked": "The goal ended unchecked: "}
    return f"{lead[entry.state]}{entry.reason.rstrip('.')}." if entry.reason and entry.state in lead else ""


def crash_message(error: Exception) -> str:
    return f"Tianshu crashed: {error!r}. The session is saved; please report this."


def abbreviate_home(folder: str) -> str:
    path = Path(folder)
    return str("~" / path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else folder


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"
