"""Decides which server to connect to, and how. Flags override the environment, which overrides saved settings."""

import json
import os
import socket
from contextlib import aclosing
from pathlib import Path

from msgspec import convert
from msgspec.structs import asdict
from pydantic import ConfigDict, Field

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.parsing import InputModel, NonBlank, parse
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.remote.account import parse_server_url, server_url
from tianshu_tui.worker.client import WorkerClient
from tianshu_tui.worker.connection import ConnectionSettings, WorkerConnection, saved_settings, saved_token
from tianshu_tui.worker.tunables import read_tunables

TOKEN_VARIABLE = "TIANSHU_WORKER_TOKEN"
MAX_NAME_LENGTH = 200
MAX_TOKEN_LENGTH = 1000
MAX_JSON_BYTES = 64 * 1024


class _JsonOptions(InputModel):
    model_config = ConfigDict(extra="forbid")

    url: NonBlank
    token: str
    direct: bool | None = Field(default=None, alias="directTransport")
    loopback: bool | None = Field(default=None, alias="loopbackTransport")
    auto_update: bool | None = Field(default=None, alias="autoUpdate")
    scripts: bool | None = Field(default=None, alias="projectScripts")


def resolve_connection(home: Path, flags: Json, token: str | None) -> WorkerConnection:
    """A flag that was not given is None. Nothing is saved."""
    inherited = os.environ.pop(TOKEN_VARIABLE, "").strip()  # It is removed so that tasks do not inherit it.
    settings = _merge_settings(home, {name: value for name, value in flags.items() if value is not None})
    if token is None:
        token = inherited or saved_token(home, settings.url)
    return WorkerConnection.create(settings, home, _checked_token(token))


def connection_from_json(home: Path, flags: Json, raw: bytes) -> WorkerConnection:
    try:
        if len(raw) > MAX_JSON_BYTES:
            raise ValueError("it is over 64 KB")
        supplied = dict(parse(_JsonOptions, json.loads(raw)))
    except (ValueError, RecursionError) as error:
        raise TianshuError(
            f'Cannot use the JSON on stdin: {error}. Give one object, such as {{"url": "https://…", "token": "…"}}.'
        ) from None
    token = supplied.pop("token")
    return resolve_connection(home, flags | supplied, token)


async def try_enrolling(connection: WorkerConnection) -> str:
    """Raises if the server refuses. If it is unreachable, returns the reason, and the worker will keep retrying."""
    async with aclosing(WorkerClient(connection)) as client:
        await run_until_first_ends(client.enrol(), client.contact.wait())
    return client.stall


def _merge_settings(home: Path, flags: Json) -> ConnectionSettings:
    saved = saved_settings(home)
    chosen = {**(asdict(saved) if saved else {"name": socket.gethostname()}), **flags}
    if (limit := read_tunables().max_workers) and "max_workers" not in flags:
        chosen["max_workers"] = limit
    url = flags.get("url") or os.environ.get("TIANSHU_URL") or (saved.url if saved else server_url(Credentials(home)))
    if not url:
        raise TianshuError("This machine is not connected to a server. Pass --url URL and --token-stdin.")
    name = chosen["name"].strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise TianshuError(f"A worker's name is one line of 1 to {MAX_NAME_LENGTH} characters. Pass another --name.")
    return convert({**chosen, "url": parse_server_url(url), "name": name}, ConnectionSettings)


def _checked_token(token: str) -> str:
    token = token.strip()
    if not (0 < len(token) <= MAX_TOKEN_LENGTH and token.isascii() and token.isprintable()) or " " in token:
        raise TianshuError("That is not a worker token: it must be one word of ASCII characters. Copy it again.")
    return token
