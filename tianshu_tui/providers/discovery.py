"""Asks a provider, during setup, whether the key works and which models it serves."""

from contextlib import aclosing, suppress
from typing import Any

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Json
from tianshu_tui.providers.catalog import Endpoint, Model
from tianshu_tui.providers.failures import AttemptFailed, failure_from_response
from tianshu_tui.providers.http import ProviderHttp
from tianshu_tui.providers.ollama import loaded_windows
from tianshu_tui.providers.prices import Price, Tariff

TIMEOUT_SECONDS = 20
# These are the context window's names at OpenRouter and Ollama, vLLM, Anthropic, a ChatGPT plan and llama.cpp.
_WINDOW_FIELDS = ("context_length", "max_model_len", "max_input_tokens", "context_window", "n_ctx")


async def probe(endpoint: Endpoint, key: str | None) -> list[Model]:
    """Tests the server and the key, and lists the models on offer, the catalog's first. Raises `ProviderError`."""
    key = key and key.strip()
    async with aclosing(ProviderHttp(replace(endpoint, idle_seconds=TIMEOUT_SECONDS))) as http:
        try:
            if endpoint.key_check:
                await http.fetch(http.url(endpoint.key_check), key)
            rows = await _list_models(endpoint, http, key)
        except AttemptFailed as failure:
            raise failure.error(endpoint, http.secrets(key)) from None
    ids = dict.fromkeys([*(model_id for model_id in endpoint.rows if model_id in rows), *rows])
    return [_with_listed_details(endpoint.model(model_id), rows[model_id]) for model_id in ids]


async def _list_models(endpoint: Endpoint, http: ProviderHttp, key: str | None) -> dict[str, Json]:
    try:
        listing = await http.fetch(http.url("/models"), key)
    except AttemptFailed as failure:
        if failure.fault != "rejected" or not endpoint.rows:
            raise
        await _send_test_request(endpoint, http, key)  # Not every vendor lists its models.
        return {model_id: {} for model_id in endpoint.rows}
    rows = {
        str(row.get("id") or row["slug"]): row
        for row in _dicts_in(listing.get("data") or listing.get("models"))
        if (row.get("id") or row.get("slug")) and row.get("visibility", "list") == "list"
    }
    with suppress(AttemptFailed):
        await _add_local_windows(endpoint, http, key, rows)
    return rows


async def _add_local_windows(endpoint: Endpoint, http: ProviderHttp, key: str | None, rows: dict[str, Json]) -> None:
    """A local server's window is the one that it was started with, not the one that the model was trained for."""
    root = http.base_url.removesuffix("/v1")
    if any(row.get("owned_by") == "llamacpp" for row in rows.values()):
        settings = (await http.fetch(f"{root}/props", key)).get("default_generation_settings") or {}
        for row in rows.values():
            row["n_ctx"] = settings.get("n_ctx")
    elif endpoint.name == "lmstudio":
        for details in _dicts_in((await http.fetch(f"{root}/api/v0/models", key)).get("data")):
            rows.get(str(details.get("id")), {})["context_length"] = details.get("loaded_context_length")
    elif endpoint.name == "ollama":
        windows = await loaded_windows(http, key)
        for model_id in windows.keys() & rows.keys():
            rows[model_id]["context_length"] = windows[model_id]


async def _send_test_request(endpoint: Endpoint, http: ProviderHttp, key: str | None) -> None:
    greeting = [{"role": "user", "content": "Hi"}]
    body: Json = {"messages": greeting, endpoint.max_tokens_field or "max_tokens": 1}
    if endpoint.protocol == "responses":
        body = {"input": greeting, "store": False} | ({} if endpoint.signs_in else {"max_output_tokens": 16})
    async with http.request(http.stream_url, key, dumps({"model": endpoint.models[0].id, "stream": True} | body)) as r:
        if (answer := await r.aread()).lstrip().startswith((b"{", b"<")):
            raise failure_from_response(endpoint, 200, answer, r.headers)


def _dicts_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _with_listed_details(model: Model, row: Json) -> Model:
    windows = (row[key] for key in _WINDOW_FIELDS if isinstance(row.get(key), int) and row[key] > 0)
    modalities = (row.get("architecture") or {}).get("input_modalities") or ()
    return replace(
        model,
        context_window=next(windows, model.context_window),
        takes_images=model.takes_images or row.get("supports_image_in") is True or "image" in modalities,
        tariff=model.tariff or _listed_tariff(row.get("pricing")),
    )


def _listed_tariff(pricing: Any) -> Tariff | None:
    """Parses OpenRouter's prices, which are strings of dollars per token, and negative where the price varies."""
    try:
        rates = {key: round(float(pricing[key]) * 1e6, 6) for key in pricing if isinstance(pricing[key], str)}
        price = Price(
            rates["prompt"], rates["completion"], rates.get("input_cache_read"), rates.get("input_cache_write")
        )
    except (TypeError, KeyError, ValueError):
        return None
    return Tariff(price) if price.input >= 0 else None
