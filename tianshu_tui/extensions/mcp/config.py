"""The servers that the user's and the project's files define."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.section import Section, validated
from tianshu_tui.config.trust import Claims, verdict_on
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.values import Value

KEY = "mcpServers"
LONGEST_TIMEOUT_MS = 24 * 3600 * 1000
PRESETS: dict[str, Json] = {"context7": {"type": "http", "url": "https://mcp.context7.com/mcp"}}

Transport = Literal["stdio", "http", "sse"]
_HTTP_SPELLINGS = ("streamable-http", "streamable_http", "streamableHttp")
# People leave ports and switches unquoted.
_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value)]


class OAuthEntry(Section):
    client_id: str = ""
    client_secret: str = ""
    private_key: str = ""
    client_metadata_url: str = ""
    callback_port: int | None = Field(default=None, ge=1, le=65535)
    scopes: Annotated[tuple[str, ...], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)] | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"


class ServerEntry(Section):
    """Other agents keep keys of their own here, which are ignored."""

    model_config = ConfigDict(extra="ignore")

    type: Annotated[Transport, BeforeValidator(lambda v: "http" if v in _HTTP_SPELLINGS else v)] | None = None
    command: str = ""
    args: tuple[_Text, ...] = ()
    env: dict[str, _Text] = Field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, _Text] = Field(default_factory=dict)
    oauth: OAuthEntry = Field(default_factory=OAuthEntry)
    timeout: int = Field(default=60_000, gt=0, le=LONGEST_TIMEOUT_MS)
    pinned: bool = False
    disabled: bool = False

    @property
    def transport(self) -> Transport:
        by_address: Transport = "sse" if self.url.partition("?")[0].rstrip("/").endswith("/sse") else "http"
        return self.type or ("stdio" if self.command else by_address)

    @property
    def seconds(self) -> float:
        return self.timeout / 1000

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.command if self.transport == "stdio" else self.url.startswith(("http://", "https://", "$"))):
            raise ValueError('it needs a "command", or a "url" that starts with http:// or https://')
        return self


class Definition(Value):
    name: str  # As it stands in tools' names and in rules.
    key: str  # As it stands in the file.
    file: Path
    entry: ServerEntry


@dataclass(slots=True)
class Definitions:
    servers: dict[str, Definition] = field(default_factory=dict)
    claims: list[Claims] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def user_file(paths: Paths) -> Path:
    return paths.home / "mcp.json"


def load_definitions(paths: Paths, *, trust: bool = False) -> Definitions:
    """A later file wins a name. A project's file counts only with `trust`, or once the user has accepted it."""
    found, own = Definitions(), user_file(paths)
    found.servers.update(_defined(_read(own, found.warnings), own, found.warnings))
    for file in (paths.project / ".mcp.json", paths.project / ".tianshu" / "mcp.json"):
        if file == own or not (entries := _read(file, found.warnings)):
            continue
        found.claims.append(claims := Claims(file, {KEY: entries}))
        if trust or verdict_on(claims, paths):
            found.servers.update(_defined(entries, file, found.warnings))
        else:
            found.warnings.append(claims.skipped)
    found.servers = dict(sorted(found.servers.items()))
    return found


def add_server(paths: Paths, name: str, entry: Json, file: Path | None = None) -> None:
    """Saves an entry, written as in `mcp.json`, by default for all projects. A name that is taken is refused."""
    file = file or user_file(paths)
    _definition(name, entry, file)
    with editing_json(file) as data:
        entries = data[KEY] = _entries(data, file)
        if server_name(name) in map(server_name, entries):
            raise TianshuError(f"{file} already has a server named {name}. Remove it first, or pick another name.")
        entries[name] = entry


def change_server(paths: Paths, name: str, changes: Json | None) -> None:
    """None removes it. It need not be a valid entry."""
    with editing_json(file := user_file(paths)) as data:
        entries = _entries(data, file)
        if (key := next((key for key in entries if server_name(key) == server_name(name)), None)) is None:
            raise TianshuError(f"{file} has no server named {name}. A project's own is changed in that project's file.")
        if changes is None:
            del entries[key]
        else:
            entries[key] = {**entries[key], **changes} if isinstance(entries[key], dict) else entries[key]
            _definition(key, entries[key], file)


def _read(file: Path, warnings: list[str]) -> Json:
    try:
        data = read_json(file)
        if data and KEY not in data:
            raise TianshuError(f'{file} has no "{KEY}". Put its servers under that key.')
        return _entries(data, file)
    except TianshuError as error:
        warnings.append(f"{error} Its servers are skipped.")
        return {}


def _entries(data: Json, file: Path) -> Json:
    if not isinstance(entries := data.get(KEY) or {}, dict):
        raise TianshuError(f'{file}: "{KEY}" must map names to servers, in braces.')
    return entries


def _defined(entries: Json, file: Path, warnings: list[str]) -> Iterator[tuple[str, Definition]]:
    keys: dict[str, str] = {}
    for key, entry in entries.items():
        try:
            definition = _definition(key, entry, file)
            if (first := keys.setdefault(definition.name, key)) != key:
                raise TianshuError(f"{file}: server {key}: its tools would be named like those of {first}.")
            yield definition.name, definition
        except TianshuError as error:
            warnings.append(f"{error} It is skipped.")


def _definition(key: str, entry: object, file: Path) -> Definition:
    if not (key.strip() and isinstance(entry, dict)):
        raise TianshuError(f"{file}: server {key}: it needs a name, and its settings in braces.")
    given = {name: value for name, value in entry.items() if value is not None}
    return Definition(server_name(key), key, file, validated(ServerEntry, given, f"{file}: server {key}"))
