"""Works out why a request missed the provider's cache."""

from collections.abc import Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import CacheMissed, Usage

# Providers cache in blocks, and not at all below a minimum, so a small shortfall is no miss.
TOLERATED_TOKENS = 1024


class SentRequest(Value):
    at: float
    model: str
    effort: str | None
    usage: Usage
    checksums: Sequence[int]  # One for each segment of the body, in order.


def common_prefix_length(before: Sequence[object], after: Sequence[object]) -> int:
    if after[: len(before)] == before:
        return len(before)
    return next((index for index, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), len(after))


def diagnose_miss(
    before: SentRequest | None, now: SentRequest, labels: Sequence[str], *, compacted: bool, cache_seconds: float
) -> CacheMissed | None:
    """None if all of the earlier request was read from the cache, or if the provider does not say."""
    if before is None:
        return CacheMissed("first request")
    if before.model != now.model:
        return CacheMissed("model switch", f"from {before.model}")
    if (shared := common_prefix_length(before.checksums, now.checksums)) < len(before.checksums):
        if compacted:
            return CacheMissed("compaction")
        what = labels[shared] if shared < len(labels) else "the end"
        return CacheMissed("ours", f"segment {shared + 1} changed: {what}")
    if now.usage.estimated or now.usage.cached_tokens >= before.usage.input_tokens - TOLERATED_TOKENS:
        return None
    if before.effort != now.effort:
        return CacheMissed("model switch", f"effort {now.effort or 'default'}")
    if (idle := now.at - before.at) > cache_seconds:
        return CacheMissed("likely expiry", f"idle for {idle / 60:,.0f} min")
    return CacheMissed("provider's side", "the request only extended the last one")
