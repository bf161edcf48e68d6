"""The server's models, in place of the user's own."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.config.settings import Config
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.interfaces import Request, StreamPart
from tianshu_tui.protocol.remote import Search, ServerModelList
from tianshu_tui.providers.backoff import Unreachable
from tianshu_tui.providers.catalog import Catalog, Endpoint, Model
from tianshu_tui.providers.models import Models
from tianshu_tui.providers.prices import Currency
from tianshu_tui.providers.search import WebSearchResults
from tianshu_tui.remote.account import server_access
from tianshu_tui.remote.client import ServerClient, TurnExpired
from tianshu_tui.remote.steps import StepEncoder
from tianshu_tui.remote.turn import RemoteTurn


class ServerCatalog(Catalog):
    def __init__(self, offer: ServerModelList, url: str) -> None:
        super().__init__(ProviderSettings(default=offer.default))
        self.endpoints = {
            it.name: Endpoint(it.name, it.label, url, rows=it.rows, search={"by": url} if it.searches else {})
            for it in offer.providers
        }

    def resolve(self, name: str | None) -> Model:
        if (model := super().resolve(name)).id not in model.endpoint.rows:
            offered = ", ".join(it.name for endpoint in self.endpoints.values() for it in endpoint.models)
            raise TianshuError(f"The server does not offer {model.name}. It has {offered}.")
        return model


class RemoteConnection:
    """One conversation's connection to all of the server's models. Its first request begins a turn there."""

    def __init__(self, server: ServerClient, end_tasks: set[asyncio.Task[None]]) -> None:
        self.server = server
        self._end_tasks = end_tasks
        self._turn: RemoteTurn | None = None

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        for may_renew in (True, False):
            self._turn = self._turn or RemoteTurn(self.server, request.session_id)
            has_streamed = False
            try:
                async with aclosing(self._turn.stream(request)) as parts:
                    async for part in parts:
                        has_streamed = True
                        yield part
                return
            except TurnExpired:
                self.end_turn()
                if not may_renew:
                    raise
            if has_streamed:
                yield RetryScheduled("The server lost this step", 0, 1, 1)

    def encode(self, request: Request) -> bytes:
        return StepEncoder().encode(1, request)

    def fingerprint(self) -> list[tuple[str, int]]:
        return self._turn.fingerprint if self._turn else []

    def sibling(self) -> "RemoteConnection":
        return RemoteConnection(self.server, self._end_tasks)

    def end_turn(self) -> None:
        if self._turn:
            self._end_tasks.add(task := asyncio.create_task(self._turn.end()))
            task.add_done_callback(self._end_tasks.discard)
            self._turn = None

    async def aclose(self) -> None:
        self.end_turn()
        await asyncio.gather(*self._end_tasks)
        await self.server.aclose()


class RemoteModels(Models):
    def __init__(
        self, connection: RemoteConnection, catalog: Catalog, credentials: Credentials, currency: Currency
    ) -> None:
        self.server_url = connection.server.url
        self._connection = connection
        super().__init__(catalog, credentials, lambda *_: connection, currency)

    def connection(self, name: str) -> RemoteConnection:
        return self._connection

    def sibling(self) -> "RemoteModels":
        return RemoteModels(self._connection.sibling(), self.catalog, self._credentials, self.currency)

    async def search(self, model: Model, query: str) -> WebSearchResults:
        try:
            return await self._connection.server.fetch(WebSearchResults, "search", dumps(Search(model.name, query)))
        except Unreachable as failure:
            raise ProviderError("unavailable", f"{failure}.") from None

    def end_turn(self) -> None:
        self._connection.end_turn()

    async def aclose(self) -> None:
        await self._connection.aclose()


async def load_server_models(config: Config, credentials: Credentials) -> tuple[Config, Models]:
    server = ServerClient(await asyncio.to_thread(server_access, credentials), credentials)
    return await load_models_from(server, config, credentials)


async def load_models_from(server: ServerClient, config: Config, credentials: Credentials) -> tuple[Config, Models]:
    """Returns the server's models, and the config with its fallback model in place of the user's."""
    settings = config.settings
    try:
        offer = await server.fetch(ServerModelList, "models")
    except Unreachable as failure:
        raise TianshuError(f"{failure}. Check the address and the network, or work with --local.") from None
    catalog = ServerCatalog(offer, server.url)
    models = RemoteModels(RemoteConnection(server, set()), catalog, credentials, settings.cost.currency)
    provider = settings.provider.model_copy(update={"fallback": offer.fallback})
    return replace(config, settings=settings.model_copy(update={"provider": provider})), models
