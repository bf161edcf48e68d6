"""The `provider` section of the config. An entry named after a built-in provider overrides only what it sets."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tianshu_tui.base.parsing import NonBlank, matching
from tianshu_tui.config.section import ConfigSection, WebAddress

WireProtocol = Literal["openai", "anthropic", "responses"]
_ProxyAddress = Annotated[str, matching(r"^(https?|socks|socks5h?)://\S+$", "an address, such as http://proxy:3128")]


class PriceSettings(ConfigSection):
    """Dollars per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    written: NonNegativeFloat | None = None


class ModelSettings(ConfigSection):
    id: str
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    price: PriceSettings | None = None
    cache_seconds: PositiveFloat | None = None
    takes_images: bool | None = None
    efforts: tuple[str, ...] | None = None
    body: dict[str, Any] | None = None


class EndpointSettings(ConfigSection):
    base_url: WebAddress | None = None
    protocol: WireProtocol | None = None
    # Only a name passes, so a key pasted here by mistake is refused without being printed.
    api_key_env: Annotated[str, matching(r"^[A-Za-z_]\w*$", "the name of a variable, such as MY_KEY")] | None = None
    api_key_command: NonBlank | None = None
    api_key_folder: str | None = None  # Where that command runs, if not in the home folder.
    small_model: str | None = None
    headers: dict[str, str] | None = None
    proxy: _ProxyAddress | None = None
    idle_seconds: PositiveFloat | None = None
    retries: Annotated[int, Field(ge=0)] | None = None
    models: tuple[ModelSettings, ...] = ()


class ProviderSettings(ConfigSection):
    default: str | None = None  # PROVIDER or PROVIDER/ID
    fallback: str | None = None  # This model takes over when the session's own stays down.
    yuan_per_dollar: PositiveFloat = 7.0
    providers: dict[str, EndpointSettings] = Field(default_factory=dict)
