"""Which model answers, and the connection to it."""

from collections.abc import Callable

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import ModelChosen
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.providers.catalog import Catalog, Model
from tianshu_tui.providers.connect import Connection, has_key

Connect = Callable[[Model, Credentials], Connection]


class Models:
    def __init__(self, catalog: Catalog, credentials: Credentials, connect: Connect) -> None:
        self.catalog = catalog
        self.credentials = credentials
        self._connect = connect
        self._connections: dict[str, Connection] = {}

    def choose(self, name: str | None, effort: str | None = None) -> ModelChosen:
        """Without a name, the default model."""
        model = self.catalog.resolve(name)
        if effort and effort not in model.efforts:
            levels = f"Its levels are {', '.join(model.efforts)}." if model.efforts else "It has no such setting."
            raise TianshuError(f"{model.name} does not take the effort {effort}. {levels}")
        return ModelChosen(model.name, effort, by_name=name is not None)

    def model(self, choice: ModelChosen) -> Model:
        return self.catalog.resolve(choice.model)

    def is_ready(self, model: Model) -> bool:
        return has_key(model.endpoint, self.credentials)

    def is_configured(self, choice: ModelChosen) -> bool:
        """Whether an earlier session's model can still answer."""
        try:
            model = self.model(choice)
        except TianshuError:
            return False
        offered = {offer.name for offer in (*model.endpoint.models, self.catalog.resolve(None))}
        return model.name == choice.model and self.is_ready(model) and (choice.by_name or model.name in offered)

    def ready(self) -> list[Model]:
        endpoints = [endpoint for endpoint in self.catalog.endpoints.values() if has_key(endpoint, self.credentials)]
        return [model for endpoint in endpoints for model in endpoint.models]

    def connection(self, choice: ModelChosen) -> Connection:
        if choice.model not in self._connections:
            self._connections[choice.model] = self._connect(self.model(choice), self.credentials)
        return self._connections[choice.model]

    async def aclose(self) -> None:
        for connection in self._connections.values():
            await connection.aclose()
