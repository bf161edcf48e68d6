"""The `server` section of the config, which only `tianshu serve` and `tianshu admin` read."""

from typing import Annotated

from msgspec import Meta

from tianshu_tui.base.parsing import NonBlank, PositiveFloat, PositiveInt
from tianshu_tui.config.section import Section, WebAddress

DEFAULT_PORT = 8455


class OidcSettings(Section):
    issuer: WebAddress
    client_id: NonBlank
    client_secret_env: NonBlank | None = None


class ServerSettings(Section):
    public_url: WebAddress | None = None
    preview_domain: Annotated[str, Meta(pattern=r"^[a-z0-9-]+(\.[a-z0-9-]+)*$", examples=["example.com"])] | None = None
    minimum_usd: Annotated[float, Meta(ge=0, le=1e6)] = 10
    requests_per_minute: PositiveInt = 12_000  # For each account, on each replica.
    open_turns: PositiveInt = 1000  # Likewise. A worker with 32 tasks of 8 subagents each has 288.
    turn_minutes: PositiveFloat = 15
    lease_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30
    transcript_days: PositiveFloat = 30
    oidc: OidcSettings | None = None
