"""Detects a truncated prompt. Ollama cuts one that exceeds its window, and answers as if it had read it all."""

from typing import TYPE_CHECKING

from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.failures import AttemptFailed

if TYPE_CHECKING:
    from tianshu_tui.providers.http import ProviderHttp


async def loaded_windows(http: "ProviderHttp", key: str | None) -> dict[str, int]:
    """Returns the context window of each loaded model, or nothing if the server does not say."""
    try:
        loaded = await http.fetch(f"{http.base_url.removesuffix('/v1')}/api/ps", key)
        return {row["name"]: int(row["context_length"]) for row in loaded["models"]}
    except (AttemptFailed, LookupError, TypeError, ValueError):
        return {}


async def raise_if_truncated(model: Model, http: "ProviderHttp", key: str | None, prompt_tokens: int) -> None:
    """`prompt_tokens` is an estimate, so this never raises if Ollama's window is at least the configured one."""
    windows = await loaded_windows(http, key)
    window = windows.get(model.id) or windows.get(f"{model.id}:latest")
    if window and window < min(prompt_tokens, model.context_window):
        raise ProviderError(
            "rejected",
            f"Ollama runs {model.id} with a window of {window:,} tokens and cuts a longer prompt. This one has about "
            f"{prompt_tokens:,}, so the reply was dropped. Restart Ollama with "
            f"OLLAMA_CONTEXT_LENGTH={model.context_window}, or set the model's contextWindow to {window}.",
        )
