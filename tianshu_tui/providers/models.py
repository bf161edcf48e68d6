"""Routes each request to the model that it names, and prices what the models used."""

import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from tianshu_tui.base.money import money
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.settings import Config
from tianshu_tui.protocol.entries import ModelChosen, Usage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.interfaces import Provider, Request, StreamPart
from tianshu_tui.providers.catalog import Catalog, Model
from tianshu_tui.providers.keys import find_key, has_key
from tianshu_tui.providers.prices import Currency
from tianshu_tui.providers.search import WebSearchResults, search_with


class ModelConnection(Provider, Protocol):
    """The connection to one model."""

    def encode(self, request: Request) -> bytes: ...

    def fingerprint(self) -> list[tuple[str, int]]:
        """A label and a checksum for each segment of the last request."""

    def sibling(self) -> "ModelConnection":
        """Returns one for a concurrent conversation. It shares this one's HTTP client, and needs no closing."""

    async def aclose(self) -> None: ...


Connect = Callable[[Model, Credentials], ModelConnection]


class Models:
    server_url = ""  # Set if the requests go through a Tianshu server.

    def __init__(self, catalog: Catalog, credentials: Credentials, connect: Connect, currency: Currency) -> None:
        self.catalog = catalog
        self.currency = currency
        self._credentials = credentials
        self._connect = connect
        self._models: dict[str, Model] = {}
        self._connections: dict[str, ModelConnection] = {}
        self._masked: set[str] = set()

    def __getitem__(self, name: str) -> Model:
        if name not in self._models:
            self._models[name] = self.catalog.resolve(name)
        return self._models[name]

    def connection(self, name: str) -> ModelConnection:
        if name not in self._connections:
            self._connections[name] = self._connect(self[name], self._credentials)
        return self._connections[name]

    def sibling(self) -> "Models":
        """A subagent needs its own connections, because each caches only its last request."""
        return Models(
            self.catalog, self._credentials, lambda model, _: self.connection(model.name).sibling(), self.currency
        )

    def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        return self.connection(request.model).stream(request)

    def end_turn(self) -> None:
        """Does nothing here. Remote models tell their server."""

    async def aclose(self) -> None:
        for connection in self._connections.values():
            await connection.aclose()

    def choose(self, name: str | None, effort: str | None = None) -> ModelChosen:
        """Without a name, this chooses the default model."""
        model = self.catalog.resolve(name)
        if effort and effort not in model.efforts:
            levels = f"Its levels are {', '.join(model.efforts)}." if model.efforts else "It has no such setting."
            raise TianshuError(f"{model.name} does not take the effort {effort}. {levels}")
        return ModelChosen(model.name, effort, by_name=name is not None)

    def has_key(self, model: Model) -> bool:
        return has_key(model.endpoint, self._credentials)

    async def key(self, model: Model) -> str:
        return await find_key(model.endpoint, self._credentials)

    async def search(self, model: Model, query: str) -> WebSearchResults:
        return await search_with(model, await self.key(model), query)

    async def mask_key(self, model: Model) -> None:
        """A key in the keyring is unknown until it is loaded, and the first prompt may already hold it."""
        if model.endpoint.name not in self._masked:
            with suppress(TianshuError):  # The request will say what is wrong.
                await self.key(model)
            self._masked.add(model.endpoint.name)

    def ready(self) -> list[Model]:
        endpoints = [endpoint for endpoint in self.catalog.endpoints.values() if has_key(endpoint, self._credentials)]
        return [model for endpoint in endpoints for model in endpoint.models]

    def is_configured(self, choice: ModelChosen) -> bool:
        """Whether an earlier session's model can still answer."""
        if (model := self._find(choice.model)) is None:
            return False
        offered = {offer.name for offer in (*model.endpoint.models, self.catalog.resolve(None))}
        return self.has_key(model) and (choice.by_name or model.name in offered)

    def charge(self, name: str, usage: Usage, at: float) -> float:
        """What a request cost, in the user's currency."""
        if self.currency == "USD":
            return usage.cost_usd
        model = self._find(name)
        listed = model.cost(usage, at, "CNY") if model else 0
        return listed or usage.cost_usd * self.catalog.resolve(None).endpoint.yuan_per_dollar

    def saving(self, name: str, usage: Usage, at: float) -> float:
        """What the same request would have cost more without a cache."""
        uncached = Usage(usage.input_tokens, output_tokens=usage.output_tokens)
        return self.listed_cost(name, uncached, at) - self.listed_cost(name, usage, at)

    def listed_cost(self, name: str, usage: Usage, at: float) -> float:
        """At the catalog's prices, in the user's currency. Zero if they are not known."""
        return model.cost(usage, at, self.currency) if (model := self._find(name)) else 0.0

    def cache_seconds(self, name: str) -> float:
        return model.cache_seconds if (model := self._find(name)) else math.inf

    def describe_cold_start(self, name: str, tokens: int) -> str:
        """What it costs to send that many tokens with nothing cached, as a phrase."""
        cost = self[name].cost(Usage(tokens, written_tokens=tokens), time.time(), self.currency)
        return f"{tokens:,} tokens uncached" + (f", for about {self.money(cost)}" if cost else "")

    def money(self, amount: float) -> str:
        return money(amount, self.currency)

    def spent(self, amount: float, name: str) -> str:
        """What a model without a price has cost is unknown, not zero."""
        return self.money(amount) if amount or ((model := self._find(name)) and model.priced) else "no price"

    def _find(self, name: str) -> Model | None:
        try:
            return self[name] if self[name].name == name else None
        except TianshuError:
            return None


LoadServerModels = Callable[[Config, Credentials], Awaitable[tuple[Config, Models]]]
