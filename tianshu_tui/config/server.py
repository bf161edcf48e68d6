"""The `server` section of the config, which only `tianshu serve` and `tianshu admin` read."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from tianshu_tui.base.parsing import NonBlank, matching
from tianshu_tui.config.section import ConfigSection, WebAddress

DEFAULT_PORT = 8455
_Domain = Annotated[str, matching(r"^[a-z0-9-]+(\.[a-z0-9-]+)*$", "a domain, such as example.com")]


class OidcSettings(ConfigSection):
    issuer: WebAddress
    """Users sign in at the OpenID Connect provider with this address."""
    client_id: NonBlank
    """The server is registered there under this id."""
    client_secret_env: NonBlank | None = None
    """This variable holds the client's secret, if it has one."""


class ServerSettings(ConfigSection):
    public_url: WebAddress | None = None
    """Users reach the server at this address. Without it, the server listens only on loopback."""
    preview_domain: _Domain | None = None
    """Previews are served under this wildcard domain."""
    minimum_usd: Annotated[float, Field(ge=0, le=1e6)] = 10
    """A turn starts only if the balance is at least this many dollars."""
    requests_per_minute: PositiveInt = 12_000
    """Each account may send this many API requests to each replica."""
    open_turns: PositiveInt = 1000  # 32 tasks of 8 subagents each need 288.
    """Each account may have this many turns open on each replica, including those of subagents."""
    turn_minutes: PositiveFloat = 15
    """The server holds a turn for this long. The terminal then continues in a new one."""
    lease_seconds: Annotated[float, Field(gt=0, le=3600)] = 30
    """A silent worker keeps its task for this long."""
    transcript_days: PositiveFloat = 30
    """An ended task keeps its transcript for this long."""
    oidc: OidcSettings | None = None
