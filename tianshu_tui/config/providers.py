"""The `provider` section of the config. An entry named after a built-in provider overrides only what it sets."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from tianshu_tui.base.parsing import NonNegativeFloat, PositiveFloat, PositiveInt
from tianshu_tui.config.section import Section, WebAddress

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
    base_url: WebAddress | None = None
    protocol: WireProtocol | None = None
    # A name, so a pasted key is caught unprinted.
    api_key_env: Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$", examples=["MY_KEY, a variable's name"])] | None = None
    headers: dict[str, str] | None = None
    proxy: Annotated[str, Meta(pattern=r"^(https?|socks|socks5h?)://\S+$", examples=["http://proxy:3128"])] | None = (
        None
    )
    idle_seconds: PositiveFloat | None = None
    retries: Annotated[int, Meta(ge=0)] | None = None
    models: tuple[ModelSettings, ...] = ()


class ProviderSettings(Section):
    default: str | None = None  # PROVIDER or PROVIDER/ID
    fallback: str | None = None  # Takes over when the session's model stays down.
    yuan_per_dollar: PositiveFloat = 7.0
    providers: dict[str, EndpointSettings] = field(default_factory=dict)
