"""The `provider` section of the config. An entry named after a built-in provider overrides only what it sets."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from tianshu_tui.config.section import Section


class PriceSettings(Section):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None


class ModelSettings(Section):
    id: str
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    price: PriceSettings | None = None


class EndpointSettings(Section):
    base_url: str | None = Field(None, pattern=r"^https?://\S+$")
    protocol: Literal["openai", "anthropic", "responses"] | None = None
    api_key_env: str | None = None
    models: tuple[ModelSettings, ...] = ()


class ProviderSettings(Section):
    default: str | None = None  # PROVIDER or PROVIDER/ID
    providers: dict[str, EndpointSettings] = Field(default_factory=dict)
