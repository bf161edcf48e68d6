"""Picks the model for each order of a session, and records how it did."""

import asyncio
from contextlib import suppress

from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.services import Services
from tianshu_tui.protocol.entries import ModelChosen
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.subagents.inputs import Kind
from tianshu_tui.subagents.orders import Order
from tianshu_tui.subagents.routing import Attempt, Records, Route, Scoreboard, route


class ModelRouter:
    def __init__(self, services: Services, requests: Requests) -> None:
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
        return route(kind, workers, self.records if workers.profiles else {}, lambda name: models.has_key(models[name]))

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
