"""The `provider` section of the config. An entry named after a built-in provider overrides only what it sets."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tianshu_tui.config.section import Section

WireProtocol = Literal["openai", "anthropic", "responses"]


class PriceSettings(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    written: NonNegativeFloat | None = None


class ModelSettings(Section):
    id: str
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    price: PriceSettings | None = None
    takes_images: bool | None = None
    efforts: tuple[str, ...] | None = None
    body: dict[str, Any] | None = None


class EndpointSettings(Section):
    base_url: str | None = Field(None, pattern=r"^https?://\S+$")
    protocol: WireProtocol | None = None
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")  # A name, so a pasted key is caught unprinted.
    headers: dict[str, str] | None = None
    proxy: str | None = Field(None, pattern=r"^(https?|socks|socks5h?)://\S+$")
    idle_seconds: PositiveFloat | None = None
    retries: NonNegativeInt | None = None
    models: tuple[ModelSettings, ...] = ()


class ProviderSettings(Section):
    default: str | None = None  # PROVIDER or PROVIDER/ID
    fallback: str | None = None  # Takes over when the session's model stays down.
    yuan_per_dollar: PositiveFloat = 7.0
    providers: dict[str, EndpointSettings] = Field(default_factory=dict)
