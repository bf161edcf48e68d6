"""The providers and models on offer: the rows of `vendors.json`, overridden by the environment and the config.

A model's row has three layers: its `families`, then the generated `models.json`, then its entry under `models`.
A row's keys are the fields of `Endpoint`, and those of `Model` under `models` and `families`.
"""

import json
import re
from pathlib import Path

from msgspec import field

from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import merged
from tianshu_tui.config.providers import EndpointSettings, ProviderSettings, WireProtocol
from tianshu_tui.config.scripts import script_digests
from tianshu_tui.config.section import ConfigSection
from tianshu_tui.protocol.entries import Json, Usage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.providers.environment import with_environment
from tianshu_tui.providers.forms import Form
from tianshu_tui.providers.prices import Currency, Price, Surcharge, Tariff

DEFAULT_PROVIDER = "deepseek"
_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")  # It ends the id of a model's snapshot.


class Endpoint(Value):
    """A provider: the settings that all its models share."""

    name: str
    label: str
    base_url: str  # Empty for a cloud whose address is not known yet.
    protocol: WireProtocol = "openai"
    key_env: str | None = None
    key_variables: tuple[str, ...] = ()  # Every variable that may hold a key of this vendor's.
    key_header: str = ""  # It replaces the protocol's header for the key.
    key_command: str = ""
    key_folder: str = ""
    key_scripts: dict[str, str] | None = None  # The digests of the scripts that a project's command named at the start.
    usual_key_command: str = ""  # Set-up offers it, for a vendor that has only short-lived tokens.
    url_env: str = ""  # The variable that gave the address, if one did.
    unused_url_env: str = ""  # A variable that gives an address, but is passed over because its key is not set.
    example_url: str = ""
    base_path: str = ""  # Added to an address that has no path.
    small_model: str = ""  # The id of the vendor's cheap model, if it has one.
    oauth: dict[str, str] = field(default_factory=dict)
    regions: dict[str, str] = field(default_factory=dict)  # Maps a label to a base URL.
    headers: dict[str, str] = field(default_factory=dict)
    proxy: str | None = None
    idle_seconds: float = 300
    retries: int = 5
    advice: str = ""  # What someone who sets this provider up has to know.
    plan_advice: str = ""  # Why a subscription's key fails here.
    yuan_per_dollar: float = 7.0

    key_check: str = ""  # A path that tests the key, where listing the models takes none.
    session_header: str = ""  # Keeps a session's requests on the machine that holds its cache.
    effort_field: str = ""  # This and `max_tokens_field` replace the protocol's field names, if set.
    max_tokens_field: str = ""
    demands_reasoning: bool = False  # Every earlier reply must carry a reasoning field, even an empty one.
    streams_tool_input: bool = False  # It must be asked to, or a long call is minutes of silence.
    search: Json = field(default_factory=dict)  # Web search: `protocol`, `usd` per search, optional `path`, `model`.
    timed_cache_url: str = ""  # At this base URL, the vendor documents that a cache ends after `cache_seconds`.
    error_codes: dict[str, str] = field(default_factory=dict)  # Maps a vendor's code to a `ProviderFault`.

    rows: dict[str, Json] = field(default_factory=dict)  # By model id; the first is the default.
    families: dict[str, Json] = field(default_factory=dict)  # Defaults, by model id prefix.
    listed: dict[str, Json] = field(default_factory=dict)  # The generated rows. Only those in `rows` are offered.
    id_prefix: str = ""  # What a cloud puts before the maker's id of a model.

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        """Headers and a proxy's address may hold secrets."""
        return f"Endpoint({self.name!r})"

    @property
    def signs_in(self) -> bool:
        return bool(self.oauth)

    @property
    def is_plan(self) -> bool:
        """Whether requests use up a subscription's quota. Vendors name a plan in its base URL."""
        return self.signs_in or "coding" in self.base_url or "-plan" in self.base_url

    @property
    def needs_key(self) -> bool:
        return self.signs_in or bool(self.key_env or self.key_command or self.usual_key_command)

    @property
    def models(self) -> tuple["Model", ...]:
        return tuple(map(self.model, self.rows))

    def row(self, model_id: str) -> Json:
        row: Json = {}
        makers_id = model_id.rpartition(self.id_prefix)[2] if self.id_prefix else model_id
        for start, defaults in self.families.items():
            if makers_id.startswith(start):
                row |= defaults
        row |= self.listed.get(makers_id) or self.listed.get(_DATE.sub("", makers_id), {})
        if (longest := row.pop("longest_reply", None)) and row.get("output_cap"):
            row["output_cap"] = min(row["output_cap"], longest, row["context_window"] // 5)
        return row | self.rows.get(model_id, {})

    def model(self, model_id: str) -> "Model":
        """Accepts any id, because vendors release models faster than this catalog learns of them."""
        row = self.row(model_id)
        row["tariff"] = _pop_tariff(row)
        row |= {key: tuple(row[key]) for key in ("efforts", "forms") if key in row}
        return Model(self, model_id, **row)


class Model(Value):
    endpoint: Endpoint
    id: str
    context_window: int = 128_000
    output_cap: int | None = None  # None leaves it to the server.
    takes_images: bool = False
    efforts: tuple[str, ...] = ("low", "medium", "high")
    default_effort: str | None = None
    cache_seconds: float = 300  # How long an idle cache entry is likely to live.
    cache_is_configured: bool = False  # The user has set `cache_seconds`.
    marks_cache: bool = True  # Whether it takes `cache_control`, on the `anthropic` protocol.
    takes_breakpoints: bool = False  # Whether it takes cache breakpoints, on `responses`. Others refuse them.
    forms: tuple[Form, ...] = ()
    tariff: Tariff | None = None
    body: Json = field(default_factory=dict)  # Merged into every request.
    without_thinking: Json = field(default_factory=dict)  # Merged in for the effort `none`.

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def name(self) -> str:
        return f"{self.endpoint.name}/{self.id}"

    @property
    def max_tokens(self) -> int:
        """The room to leave for a reply."""
        return self.output_cap or min(16_000, self.context_window // 5)

    @property
    def least_max_tokens(self) -> int:
        """OpenAI refuses a limit below 16, and Anthropic one that does not exceed a fixed budget for thinking."""
        thinking = self.body.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        return 16 + (budget if isinstance(budget, int) else 0)

    @property
    def cache_lifetime(self) -> float | None:
        """The seconds after which an idle cache is known to be gone. None if `cache_seconds` is only a guess."""
        is_documented = self.endpoint.base_url.rstrip("/") == self.endpoint.timed_cache_url
        return self.cache_seconds if self.cache_is_configured or is_documented else None

    @property
    def priced(self) -> bool:
        return self.tariff is not None

    def cost(self, usage: Usage, at: float, currency: Currency = "USD") -> float:
        """Returns the cost of one request sent at the Unix time `at`, or zero if the price is unknown."""
        if self.tariff is None:
            return 0.0
        if currency == "CNY" and self.tariff.yuan:
            return self.tariff.cost(usage, at, self.tariff.yuan)
        rate = self.endpoint.yuan_per_dollar if currency == "CNY" else 1
        return self.tariff.cost(usage, at, self.tariff.dollars) * rate


class Catalog:
    def __init__(self, settings: ProviderSettings) -> None:
        vendors, listed = (
            json.loads(Path(__file__).with_name(name).read_bytes()) for name in ("vendors.json", "models.json")
        )
        self._default = settings.default or DEFAULT_PROVIDER
        self._configured = list(settings.providers)
        self.endpoints: dict[str, Endpoint] = {}
        for name in dict.fromkeys([*vendors, *settings.providers]):
            configured = settings.providers.get(name)
            row = _apply_settings(with_environment(vendors.get(name, {"label": name}), configured), configured)
            if name in vendors:
                maker = row.pop("models_of", name)
                row |= {"families": vendors[maker].get("families", {}), "listed": listed.get(maker, {})}
            if "base_url" not in row:
                raise TianshuError(f"provider.providers.{name} needs a baseUrl, such as http://127.0.0.1:8080/v1.")
            row["rows"] = row.pop("models", {})
            self.endpoints[name] = Endpoint(name, yuan_per_dollar=settings.yuan_per_dollar, **row)

    def resolve(self, name: str | None) -> Model:
        """Takes PROVIDER, ID or PROVIDER/ID. None is the default model."""
        name = (name or self._default).strip()
        provider, _, model_id = name.partition("/")
        if endpoint := self.endpoints.get(provider):
            if model_id := model_id or next(iter(endpoint.rows), ""):
                return endpoint.model(model_id)
            raise TianshuError(
                f"No model of {endpoint.label} is chosen. "
                f"Name one as {provider}/ID, or pick one with `tianshu config setup {provider}`."
            )
        names = [self._default.partition("/")[0], *self._configured, *self.endpoints]
        candidates = [self.endpoints[candidate] for candidate in names if candidate in self.endpoints]
        offering = [candidate for candidate in candidates if name in candidate.rows]
        if found := offering or [candidate for candidate in candidates if name in candidate.listed]:
            return found[0].model(name)
        raise TianshuError(
            f"There is no provider or model named {name}. "
            f"Write PROVIDER or PROVIDER/ID, with one of these providers: {', '.join(self.endpoints)}."
        )


def _apply_settings(vendor: Json, settings: EndpointSettings | None) -> Json:
    if settings is None:
        return vendor
    changes = _set_fields(settings, api_key_env="key_env", api_key_command="key_command", api_key_folder="key_folder")
    if settings.api_key_command and settings.api_key_folder:
        changes["key_scripts"] = script_digests([settings.api_key_command], Path(settings.api_key_folder).expanduser())
    known = vendor.get("models", {})
    models = {}
    for model in changes.pop("models"):
        row = _set_fields(model, max_tokens="output_cap")
        if model.price:
            # The vendor's surcharges and discounts do not apply to a price that the user set.
            row |= {"price": _set_fields(model.price), "yuan": None, "long_context": None, "peak_hours": ()}
        if model.cache_seconds:
            row["cache_is_configured"] = True
        del row["id"]
        models[model.id] = known.get(model.id, {}) | row
    return merged(vendor, changes) | {"models": models | {key: row for key, row in known.items() if key not in models}}


def _set_fields(section: ConfigSection, **renamed: str) -> Json:
    return {renamed.get(key, key): value for key, value in section if value is not None}


def _pop_tariff(row: Json) -> Tariff | None:
    price, yuan = row.pop("price", None), row.pop("yuan", None)
    long_context, peak_hours = row.pop("long_context", None), tuple(row.pop("peak_hours", ()))
    if price is None:
        return None
    return Tariff(Price(**price), yuan and Price(**yuan), long_context and Surcharge(**long_context), peak_hours)
