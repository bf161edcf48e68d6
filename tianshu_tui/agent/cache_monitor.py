"""Compares each request with the one before it, to find the cause of every cache miss."""

import time

from msgspec.structs import asdict

from tianshu_tui.prompt.cache_misses import SentRequest, common_prefix_length, diagnose_miss
from tianshu_tui.protocol.entries import CacheMissed, Compacted, Entry, Reply, Usage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.models import Models
from tianshu_tui.session.cache_log import CacheLog
from tianshu_tui.session.log import SessionLog


class CacheMonitor:
    def __init__(self, log: SessionLog, cache_log: CacheLog, models: Models) -> None:
        self._log = log
        self._cache_log = cache_log
        self._models = models
        self._compacted_at_step: int | None = None
        self._had_expired = False  # Whether the cache was gone before that compaction.
        self._steps = 0
        self._last_step: SentRequest | None = None
        self._last_logged: list[int] | None = None  # None until the cache log has been read.

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Compacted):
            self._compacted_at_step, self._had_expired = self._steps, entry.cache_expired
        elif isinstance(entry, Reply) and entry.usage.input_tokens:
            self._steps += 1

    def review(self, request: Request, usage: Usage, purpose: str = "step") -> CacheMissed | None:
        """Called once a request has been answered, before its reply is logged."""
        last_logged = self._read_back() if self._last_logged is None else self._last_logged
        fingerprint = self._models.connection(request.model).fingerprint()
        checksums = self._last_logged = [checksum for _, checksum in fingerprint]
        sent = SentRequest(round(time.time(), 3), request.model, request.effort, usage, checksums)
        miss = diagnose_miss(
            self._last_step,
            sent,
            [label for label, _ in fingerprint],
            compacted=purpose != "step" or self._compacted_at_step == self._steps,
            cache_seconds=self._models[request.model].cache_seconds,
        )
        if miss and miss.cause == "compaction" and self._had_expired and self._compacted_at_step == self._steps:
            miss = CacheMissed("likely expiry", "old output was dropped")
        if purpose == "step":
            self._last_step = sent
        kept = common_prefix_length(last_logged, checksums)
        self._cache_log.append(
            {"at": sent.at, "after": self._log.head, "purpose": purpose, "model": sent.model, "effort": sent.effort}
            | {"usage": usage, "hit_rate": usage.hit_rate, "miss": miss and asdict(miss)}
            | {"segments_kept": kept, "segments_added": checksums[kept:]}
        )
        return miss

    def _read_back(self) -> list[int]:
        """Finds the last step that an earlier process took on this branch."""
        on_branch = {record.id for record in self._log.branch()}
        checksums: list[int] = []
        try:
            for line in self._cache_log.lines():
                checksums = checksums[: line["segments_kept"]] + line["segments_added"]
                if line["purpose"] == "step" and line["after"] in on_branch:
                    usage = Usage(**line["usage"])
                    self._last_step = SentRequest(line["at"], line["model"], line["effort"], usage, checksums)
        except (KeyError, TypeError):
            self._last_step = None
        return checksums
