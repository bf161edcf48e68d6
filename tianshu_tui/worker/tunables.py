"""The `TIANSHU_` variables that tune a worker."""

import os
from collections.abc import Mapping

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.workers import MAX_TASKS

MAX_OPEN_TASKS = 100

_SECOND = 1000
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE
_YEAR = 365 * 24 * _HOUR


class Tunables(Value):
    max_workers: int | None  # None: up to MAX_OPEN_TASKS.
    claude_models: tuple[str, ...]  # These are offered in addition to the built-in ones.
    codex_models: tuple[str, ...]  # These are offered if codex lists none.
    warm_seconds: float  # How long an idle agent CLI is kept running.
    max_warm: int
    silence_seconds: float  # How long an agent may say nothing while no tool runs.
    runtime_seconds: float  # How long one turn may run.


def read_tunables(environment: Mapping[str, str] = os.environ) -> Tunables:
    """An empty variable counts as unset. Raises `TianshuError`, naming the one at fault."""

    def number(name: str, default: int, minimum: int, maximum: int = _YEAR) -> int:
        text = environment.get(f"TIANSHU_{name}", "").strip()
        if not text:
            return default
        if not (text.isdecimal() and len(text) < 20 and minimum <= int(text) <= maximum):
            raise TianshuError(
                f"TIANSHU_{name} is {text[:40]!r}. Set it to a whole number from {minimum} to {maximum}, or unset it."
            )
        return int(text)

    def names(name: str) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, environment.get(f"TIANSHU_{name}", "").split(","))))

    return Tunables(
        max_workers=number("MAX_WORKERS", 0, 1, MAX_TASKS) or None,
        claude_models=names("CLAUDE_MODELS"),
        codex_models=names("CODEX_MODELS"),
        warm_seconds=number("CLAUDE_SESSION_IDLE_MS", 2 * _HOUR, _SECOND) / _SECOND,
        max_warm=number("CLAUDE_MAX_IDLE_SESSIONS", 8, 1, 64),
        silence_seconds=number("AGENT_IDLE_TIMEOUT_MS", 15 * _MINUTE, 30 * _SECOND) / _SECOND,
        runtime_seconds=number("AGENT_MAX_RUNTIME_MS", 6 * _HOUR, 5 * _MINUTE) / _SECOND,
    )
