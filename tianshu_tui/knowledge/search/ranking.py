"""Merges rankings of chunks into one ranking of files."""

from collections import defaultdict
from collections.abc import Sequence

from tianshu_tui.knowledge.search.store import ChunkHit

_DAMPING = 60  # The usual constant of reciprocal rank fusion.


def fuse_rankings(*rankings: Sequence[ChunkHit]) -> list[ChunkHit]:
    """Orders files by the sum of their reciprocal ranks, each with its best chunk in the first ranking that has it."""
    best: dict[str, ChunkHit] = {}
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for hit in ranking:
            best.setdefault(hit.path, hit)
        for rank, path in enumerate(dict.fromkeys(hit.path for hit in ranking), 1):
            scores[path] += 1 / (_DAMPING + rank)
    return sorted(best.values(), key=lambda hit: -scores[hit.path])
