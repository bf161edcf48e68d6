"""The `server` section of the config, which only `tianshu serve` and `tianshu admin` read."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from tianshu_tui.base.parsing import NonBlank, matching
from tianshu_tui.config.section import ConfigSection, WebAddress

DEFAULT_PORT = 8455
_Domain = Annotated[str, matching(r"^[a-z0-9-]+(\.[a-z0-9-]+)*$", "a domain, such as example.com")]


class OidcSettings(ConfigSection):
    issuer: WebAddress
    client_id: NonBlank
    client_secret_env: NonBlank | None = None


class ServerSettings(ConfigSection):
    public_url: WebAddress | None = None
    preview_domain: _Domain | None = None
    minimum_usd: Annotated[float, Field(ge=0, le=1e6)] = 10
    requests_per_minute: PositiveInt = 12_000  # For each account, on each replica.
    open_turns: PositiveInt = 1000  # For each account and replica too. 32 tasks of 8 subagents each need 288.
    turn_minutes: PositiveFloat = 15
    lease_seconds: Annotated[float, Field(gt=0, le=3600)] = 30
    transcript_days: PositiveFloat = 30
    oidc: OidcSettings | None = None
