"""The models that the server offers, and how their errors and tool calls are reported to a terminal."""

import json
import logging
from contextlib import suppress

from tianshu_tui.agent.toolbox import USE_TOOL
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.policy.mcp import server_of
from tianshu_tui.protocol.entries import Json, ToolCall
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.remote import (
    CommandWanted,
    EditWanted,
    McpWanted,
    OfferedProvider,
    ReadWanted,
    ServerModelList,
    Wanted,
    WriteWanted,
)
from tianshu_tui.providers.catalog import Catalog, Model
from tianshu_tui.providers.connect import ProviderConnection
from tianshu_tui.providers.models import Models

# Only these fields are sent to terminals, since a URL, a header or a `body` may contain the server's secrets.
_PUBLIC_FIELDS = (
    *("context_window", "output_cap", "takes_images", "efforts", "default_effort", "cache_seconds"),
    *("price", "yuan", "long_context", "peak_hours"),
)
_EVENT_TYPES: dict[str, type[Wanted]] = {
    **dict.fromkeys(("read_file", "grep", "glob", "ls"), ReadWanted),
    "write_file": WriteWanted,
    **dict.fromkeys(("edit_file", "apply_patch"), EditWanted),
    **dict.fromkeys(("bash", "git", "run_tests"), CommandWanted),
}


class OfferedModels:
    """The default model, the fallback, and the listed models of each provider that has a key.

    A model without a price is left out, since the team would pay for it and nobody's balance would be charged.
    """

    def __init__(self, settings: ProviderSettings, credentials: Credentials) -> None:
        self.catalog, self.credentials = Catalog(settings), credentials
        default, fallback = self.catalog.resolve(None), self.catalog.resolve(settings.fallback)
        self.models = Models(self.catalog, credentials, ProviderConnection, "USD")
        if unpriced := next((model for model in (default, fallback) if not model.priced), None):
            raise TianshuError(
                f"{unpriced.name} has no price, so its use could not be charged. Give it one under "
                f'provider.providers.{unpriced.endpoint.name}.models; "price": {{"input": 0, "output": 0}} is free.'
            )
        offered = dict.fromkeys(model for model in (default, fallback, *self.models.ready()) if model.priced)
        self.names = {model.name for model in offered}
        providers = (
            OfferedProvider(
                endpoint.name,
                endpoint.label,
                {model.id: _public_fields(model) for model in offered if model.endpoint is endpoint},
                bool(endpoint.search),
            )
            for endpoint in dict.fromkeys(model.endpoint for model in offered)
        )
        self.lineup = ServerModelList(default.name, tuple(providers), settings.fallback and fallback.name)


def error_for_members(error: ProviderError, model: Model) -> str:
    """Replaces authentication and billing errors, which may quote the team's key or bill and are for the operator."""
    problems = {"auth": "key for {} is missing or was refused", "balance": "own balance or quota at {} is used up"}
    if error.fault not in problems:
        return str(error)
    message = f"The server's {problems[error.fault].format(model.endpoint.label)}."
    logging.warning(message)
    return f"{message} Tell its operator, or switch with /model."


def event_for_call(call: ToolCall) -> Wanted:
    name = call.name
    if name == USE_TOOL:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            name = str(json.loads(call.arguments)["name"])
    return (McpWanted if server_of(name) else _EVENT_TYPES.get(name, Wanted))(call)


def _public_fields(model: Model) -> Json:
    return {key: value for key, value in model.endpoint.row(model.id).items() if key in _PUBLIC_FIELDS}
