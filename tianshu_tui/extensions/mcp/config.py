"""Reads and changes the MCP servers that the user's and the project's files define."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct, field
from pydantic import Field

from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.scripts import script_digests
from tianshu_tui.config.section import ConfigSection, validated
from tianshu_tui.config.trust import TrustRequest, saved_trust_decision
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

KEY = "mcpServers"
DEFAULT_TIMEOUT_MS = 60_000
MAX_TIMEOUT_MS = 24 * 3600 * 1000
PRESETS: dict[str, Json] = {"context7": {"type": "http", "url": "https://mcp.context7.com/mcp"}}

Transport = Literal["stdio", "http", "sse"]
_HTTP_SPELLINGS = ("streamable-http", "streamable_http", "streamableHttp")
_ESCAPED = r"[\b\f\n\r\t]"  # JSON reads a single backslash before b, f, n, r or t as one of these.
_MANGLED_PATH = re.compile(rf"(--?[\w-]+=)?[A-Za-z]:(\\.*)?{_ESCAPED}\w")


class OAuthEntry(ConfigSection):
    client_id: str = ""
    """This names a client that you registered yourself."""
    client_secret: str = ""
    """This is its secret. Write it as `${VAR}`."""
    private_key: str = ""
    """This PEM key replaces the secret for `client_credentials`."""
    client_metadata_url: str = ""
    """Your client ID metadata document is at this address."""
    callback_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The login returns to `http://localhost:PORT/callback`."""
    scopes: tuple[str, ...] | None = None
    """These replace the scopes that the server suggests."""
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    """`client_credentials` logs in without a browser."""


class ServerEntry(ConfigSection):
    """One server in `mcp.json`. Other agents keep keys of their own here, which are ignored."""

    type: Transport | None = None
    """If it is unset, the command or the address decides the transport."""
    command: str = ""
    """This program starts a local server."""
    args: tuple[str, ...] = ()
    """The program gets these arguments."""
    env: dict[str, str] = Field(default_factory=dict)
    """It also gets these variables."""
    cwd: str = ""
    """It starts in this folder."""
    url: str = ""
    """A remote server is at this address."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Every request carries these headers."""
    oauth: OAuthEntry = Field(default={}, validate_default=True)
    timeout: Annotated[int, Field(gt=0, le=MAX_TIMEOUT_MS)] = DEFAULT_TIMEOUT_MS
    """Connecting, and each call, may take this many milliseconds."""
    pinned: bool = False
    """The model always gets the server's tools, whether or not a prompt needs them."""
    disabled: bool = False
    """The server is left out."""

    @property
    def transport(self) -> Transport:
        by_address: Transport = "sse" if self.url.partition("?")[0].rstrip("/").endswith("/sse") else "http"
        return self.type or ("stdio" if self.command else by_address)

    @property
    def words(self) -> tuple[str, ...]:
        return (self.command, *self.args)

    @property
    def seconds(self) -> float:
        return self.timeout / 1000


def server_entry(written: Json, source: str) -> ServerEntry:
    """Validates an entry, also in the spellings that other agents accept."""
    given = {name: value for name, value in written.items() if value is not None}
    given |= {name: _stringify(given[name]) for name in ("args", "env", "headers") if name in given}
    if given.get("type") in _HTTP_SPELLINGS:
        given["type"] = "http"
    if isinstance(oauth := given.get("oauth"), dict) and isinstance(oauth.get("scopes"), str):
        given["oauth"] = {**oauth, "scopes": oauth["scopes"].split()}
    entry = validated(ServerEntry, given, source)
    if not (entry.command if entry.transport == "stdio" else entry.url.startswith(("http://", "https://", "$"))):
        raise TianshuError(f'{source}: it needs a "command", or a "url" that starts with http:// or https://.')
    if path := next(_mangled_paths(entry), None):
        raise TianshuError(
            f"{source}: JSON reads a single backslash in {json.dumps(path, ensure_ascii=False)} as a tab, a line break "
            "or the like. Write each backslash twice, or use /."
        )
    return entry


def _mangled_paths(entry: ServerEntry) -> Iterator[str]:
    """An argument or a variable may be a script of several lines, so it counts as a path only with a drive letter."""
    yield from (path for path in (entry.command, entry.cwd) if re.search(_ESCAPED, path))
    yield from filter(_MANGLED_PATH.match, (*entry.args, *entry.env.values()))


def _stringify(value: object) -> object:
    """Turns numbers and booleans into strings, because people leave ports and switches unquoted."""
    if isinstance(value, dict):
        return {name: _stringify(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_stringify, value))
    return str(value).lower() if isinstance(value, int | float) else value


class ServerDefinition(Value):
    name: str  # The name in tool names and permission rules.
    key: str  # The name as it is written in the file.
    file: Path
    entry: ServerEntry


class ServerDefinitions(Struct):
    servers: dict[str, ServerDefinition] = field(default_factory=dict)
    trust_requests: list[TrustRequest] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def user_file(paths: Paths) -> Path:
    return paths.home / "mcp.json"


def load_definitions(paths: Paths, *, trust: bool = False, given: Json | None = None) -> ServerDefinitions:
    """A later file overrides an earlier one. A project's file counts only with `trust` or the user's acceptance."""
    found, users_file = ServerDefinitions(), user_file(paths)
    found.servers.update(_valid_definitions(_read_entries(users_file, found.warnings), users_file, found.warnings))
    for file in (paths.project / ".mcp.json", paths.project / ".tianshu" / "mcp.json"):
        if file == users_file or not (entries := _read_entries(file, found.warnings)):
            continue
        problems: list[str] = []
        servers = dict(_valid_definitions(entries, file, problems))
        scripts = (script_digests(server.entry.words, paths.project, server.entry.cwd) for server in servers.values())
        request = TrustRequest(file, {KEY: entries}, tuple(pair for named in scripts for pair in named.items()))
        found.trust_requests.append(request)
        if trust or saved_trust_decision(request, paths):
            found.servers.update(servers)
            found.warnings += problems
        else:
            found.warnings.append(request.skipped)
    found.servers.update(_valid_definitions(given or {}, Path("the editor"), found.warnings))
    found.servers = dict(sorted(found.servers.items()))
    return found


def add_server(paths: Paths, name: str, entry: Json, file: Path | None = None) -> None:
    """Saves an entry, written as in `mcp.json`, by default for all projects. A name that is taken is refused."""
    file = file or user_file(paths)
    _parse_definition(name, entry, file)
    with editing_json(file) as data:
        entries = data[KEY] = _entries(data, file)
        if server_name(name) in map(server_name, entries):
            raise TianshuError(f"{file} already has a server named {name}. Remove it first, or pick another name.")
        entries[name] = entry


def change_server(paths: Paths, name: str, changes: Json | None) -> None:
    """Updates one of the user's servers. With None it removes the entry, even an invalid one."""
    with editing_json(file := user_file(paths)) as data:
        entries = _entries(data, file)
        if (key := next((key for key in entries if server_name(key) == server_name(name)), None)) is None:
            raise TianshuError(f"{file} has no server named {name}. A project's own is changed in that project's file.")
        if changes is None:
            del entries[key]
        else:
            entries[key] = {**entries[key], **changes} if isinstance(entries[key], dict) else entries[key]
            _parse_definition(key, entries[key], file)


def _read_entries(file: Path, warnings: list[str]) -> Json:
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


def _valid_definitions(entries: Json, file: Path, warnings: list[str]) -> Iterator[tuple[str, ServerDefinition]]:
    keys: dict[str, str] = {}
    for key, entry in entries.items():
        try:
            definition = _parse_definition(key, entry, file)
            if (first := keys.setdefault(definition.name, key)) != key:
                raise TianshuError(f"{file}: server {key}: its tools would be named like those of {first}.")
            yield definition.name, definition
        except TianshuError as error:
            warnings.append(f"{error} It is skipped.")


def _parse_definition(key: str, entry: object, file: Path) -> ServerDefinition:
    if not (key.strip() and isinstance(entry, dict)):
        raise TianshuError(f"{file}: server {key}: it needs a name, and its settings in braces.")
    return ServerDefinition(server_name(key), key, file, server_entry(entry, f"{file}: server {key}"))
