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
    """A million input tokens cost this many dollars."""
    output: NonNegativeFloat
    """A million output tokens cost this many dollars."""
    cached: NonNegativeFloat | None = None
    """This replaces the input price for tokens read from the cache."""
    written: NonNegativeFloat | None = None
    """This replaces the input price for tokens written to the cache."""


class ModelSettings(ConfigSection):
    id: str
    """The provider knows the model by this name."""
    context_window: PositiveInt | None = None
    """The model's window holds this many tokens."""
    max_tokens: PositiveInt | None = None
    """A reply may have this many tokens."""
    price: PriceSettings | None = None
    cache_seconds: PositiveFloat | None = None
    """The provider keeps an idle cache for this long. The default is only a guess, so set it if you know."""
    takes_images: bool | None = None
    """The model accepts images."""
    efforts: tuple[str, ...] | None = None
    """`/effort` offers these levels."""
    body: dict[str, Any] | None = None
    """These fields are merged into every request."""


class EndpointSettings(ConfigSection):
    base_url: WebAddress | None = None
    """Requests go to this address. A provider of your own needs it."""
    protocol: WireProtocol | None = None
    """The provider speaks Chat Completions, Messages or Responses."""
    # Only a name passes, so a key pasted here by mistake is refused without being printed.
    api_key_env: Annotated[str, matching(r"^[A-Za-z_]\w*$", "the name of a variable, such as MY_KEY")] | None = None
    """This variable holds the key."""
    api_key_command: NonBlank | None = None
    """This shell command prints the key."""
    api_key_folder: str | None = None
    """That command runs in this folder instead of your home folder."""
    small_model: str | None = None
    """This is the id of the provider's cheap model."""
    headers: dict[str, str] | None = None
    """Every request carries these headers. `${NAME}` is read from the environment."""
    proxy: _ProxyAddress | None = None
    """Requests go through this HTTP or SOCKS proxy."""
    idle_seconds: PositiveFloat | None = None
    """A request fails if the provider is silent for this long."""
    retries: Annotated[int, Field(ge=0)] | None = None
    """A failed request is sent again this many times."""
    models: tuple[ModelSettings, ...] = ()
    """These add or change models. The first is the provider's default."""


class ProviderSettings(ConfigSection):
    default: str | None = None
    """Sessions use this `PROVIDER` or `PROVIDER/ID`. If it is unset, they use DeepSeek."""
    fallback: str | None = None
    """This model takes over when the session's own stays unavailable."""
    yuan_per_dollar: PositiveFloat = 7.0
    """This rate converts the prices of providers that have none in yuan."""
    providers: dict[str, EndpointSettings] = Field(default_factory=dict)
    """These add providers. An entry with a built-in name changes only what it sets."""
