"""Ranks model profiles for each kind of order, from a stored record of how each has done."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import msgspec

from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.config.settings import RoutedTask, WorkerSettings
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.subagents.inputs import Kind

VERSION = 1
ENOUGH_RECORDS = 5
RECORDS_KEPT = 50
_TASK_TYPES: dict[Kind, RoutedTask] = {"patch_proposal": "code_edit", "code_search": "repo_summarization"}


class Attempt(Value, array_like=True):
    passed: bool
    cost_usd: float
    seconds: float


Records = dict[str, dict[str, list[Attempt]]]  # By model, then by kind; oldest first.


class ProfileScore(Value):
    profile: str
    model: str
    records: int = 0
    passes: int = 0
    cost_usd: float = 0.0  # Means.
    seconds: float = 0.0

    @property
    def pass_rate(self) -> float:
        return self.passes / self.records if self.records >= ENOUGH_RECORDS else 1.0


class Route(Value):
    model: str | None  # None for the session's own.
    why: str


class Scoreboard:
    def __init__(self, home: Path) -> None:
        self._path = home / "routing.json"

    def read(self) -> Records:
        return self._parsed(read_json(self._path))

    def add(self, model: str, kind: Kind, attempt: Attempt) -> None:
        with editing_json(self._path) as data:
            records = self._parsed(data)
            kinds = records.setdefault(model, {})
            kinds[kind] = [*kinds.get(kind, ()), attempt][-RECORDS_KEPT:]
            data.update(version=VERSION, models=msgspec.to_builtins(records))

    def _parsed(self, data: Json) -> Records:
        if data.get("version", VERSION) != VERSION:
            raise TianshuError(f"{self._path} is from another version of Tianshu. Update, or delete it.")
        try:
            return msgspec.convert(data.get("models", {}), Records)
        except msgspec.ValidationError as error:
            raise TianshuError(f"{self._path} is damaged: {error}. Delete it.") from None


def ranking(kind: Kind, settings: WorkerSettings, records: Records) -> list[ProfileScore]:
    """The best profile first."""
    scores = [
        _score(name, profile.name, records.get(profile.name, {}).get(kind, ()))
        for name, profile in settings.profiles.items()
    ]
    return sorted(scores, key=lambda score: (-score.pass_rate, score.cost_usd, score.seconds))


def route(kind: Kind, settings: WorkerSettings, records: Records, has_key: Callable[[str], bool]) -> Route:
    for key in (kind, _TASK_TYPES.get(kind, kind)):
        if name := settings.routing.get(key):
            setting = f"workers.routing.{key}"
            return Route(settings.require_profile(name, setting).name, f"{name}: fixed by {setting}")
    scores = [score for score in ranking(kind, settings, records) if has_key(score.model)]
    if not scores:
        return Route(None, "the session's model")
    return Route(scores[0].model, f"{scores[0].profile}: {_why_best(*scores[:2])}")


def _why_best(best: ProfileScore, second: ProfileScore | None = None) -> str:
    if second is None:
        return "the only profile"
    if best.records < ENOUGH_RECORDS:
        return "too few records, so it counts as passing"
    if best.pass_rate > second.pass_rate:
        return f"passes {best.pass_rate:.0%}, and {second.profile} {second.pass_rate:.0%}"
    return f"passes as often as {second.profile}, and is {'cheaper' if best.cost_usd < second.cost_usd else 'faster'}"


def _score(profile: str, model: str, attempts: Sequence[Attempt]) -> ProfileScore:
    if not attempts:
        return ProfileScore(profile, model)
    cost, seconds = fmean(each.cost_usd for each in attempts), fmean(each.seconds for each in attempts)
    return ProfileScore(profile, model, len(attempts), sum(each.passed for each in attempts), cost, seconds)
