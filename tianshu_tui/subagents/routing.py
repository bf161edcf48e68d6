"""Picks the model for each order, by ranking the profiles on a stored record of how each has done."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import msgspec

from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.services import Services
from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.config.settings import RoutedTask, WorkerSettings
from tianshu_tui.protocol.entries import Json, ModelChosen
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.subagents.inputs import Kind
from tianshu_tui.subagents.orders import Order
from tianshu_tui.subagents.search_model import SearchModel, small_model_for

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


class ModelRouter:
    def __init__(self, services: Services, requests: Requests, search_model: SearchModel) -> None:
        self._search_model = search_model
        self._services = services
        self._requests = requests
        self._scoreboard = Scoreboard(services.paths.home)
        self._records: Records | None = None

    def forget_records(self) -> None:
        """Other sessions add records too, so they are read again for each batch."""
        self._records = None

    @property
    def records(self) -> Records:
        if self._records is None:
            self._records = {}
            try:
                self._records = self._scoreboard.read()
            except TianshuError as error:
                self._services.warn(str(error))
        return self._records

    def route(self, kind: Kind) -> Route:
        models, workers = self._services.models, self._services.settings.workers
        is_fixed = {kind, _TASK_TYPES.get(kind)} & workers.routing.keys()
        if kind == "code_search" and not is_fixed and (small := self._search_model.instead_of(self._requests.model)):
            return Route(small, "searches go to the small model")
        return route(kind, workers, self.records if workers.profiles else {}, lambda name: models.has_key(models[name]))

    def model_named(self, name: str) -> str | None:
        """Reads the `model` of a user's own subagent. Claude Code's aliases work with any provider."""
        if name.lower() in ("haiku", "small"):
            return small_model_for(self._requests.model) or self._requests.choice.model
        return self._requests.choice.model if name.lower() in ("", "inherit", "sonnet", "opus") else name

    def choose_model(self, order: Order) -> tuple[ModelChosen, str]:
        """Returns the model, and the reason for choosing it."""
        own, profile = self._requests.choice, self._services.settings.workers.profiles.get(order.model or "")
        found = Route(profile.name if profile else order.model, "asked for") if order.model else self.route(order.kind)
        choice = self._services.models.choose(found.model) if found.model else own
        return own if choice.model == own.model else choice, found.why

    async def score(self, model: str, kind: Kind, attempt: Attempt) -> None:
        if self._services.settings.workers.profiles:
            with suppress(TianshuError):  # Reading it has warned already.
                await asyncio.to_thread(self._scoreboard.add, model, kind, attempt)
                self._records = None
