"""Stores which server a worker works for, its settings, and its credentials.

The one-time token stays in the credential store. Enrolling exchanges it for a secret, which is derived from the token
and a random key in this home. So the secret is never stored or lost, and the token works again only in this home.
"""

import hmac
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.workers import MAX_TASKS, Name

FORMAT_VERSION = 1
CONNECT_COMMAND = "`tianshu worker connect --token-stdin`"
TOKEN_ADVICE = f'Get a new token from "Add worker" on the server\'s page, and run {CONNECT_COMMAND}.'


class WorkerRevoked(TianshuError):
    """The server refuses this worker, so restarting cannot help."""


class ConnectionSettings(Value, kw_only=True):
    """The part of a connection that is saved in connection.json."""

    url: str
    """The worker takes tasks from this server."""
    name: Name
    """The server shows the worker under this name."""
    max_workers: Annotated[int, Meta(ge=1, le=MAX_TASKS)] | None = None
    """The worker runs this many tasks at once."""
    direct: bool = False
    """It offers terminals over Tailscale."""
    loopback: bool = True
    """It offers terminals over 127.0.0.1."""
    auto_update: bool = True
    """It updates itself while it is idle."""
    scripts: bool = True
    """It runs the scripts of repositories."""


class WorkerConnection(ConnectionSettings, kw_only=True):
    home: Path  # TIANSHU_HOME
    token: str  # Authenticates the enrolment, which may be repeated at each start.
    secret: str  # Authenticates every other request.

    def __repr__(self) -> str:
        return f"Connection({self.url}, {self.name}, …)"

    @property
    def settings(self) -> Json:
        return {key: getattr(self, key) for key in ConnectionSettings.__struct_fields__}

    @classmethod
    def create(cls, settings: ConnectionSettings, home: Path, token: str) -> "WorkerConnection":
        secret = hmac.new(_home_key(home), f"{settings.url} {token}".encode(), "sha256").hexdigest()
        return cls(**msgspec.structs.asdict(settings), home=home, token=token, secret=secret)

    def save(self) -> None:
        """An earlier server's token is kept, so that a mistyped address loses nothing."""
        credentials, name = Credentials(self.home), token_name(self.url)
        with suppress(TianshuError):
            if saved_connection(self.home) == self:
                return  # Writing nothing lets a worker start on a full disk, and deliver its results.
        if credentials.is_in_file(name):  # The service cannot unlock a keyring, so it may need the file.
            credentials.set_in_file(name, self.token)
        else:
            credentials.set(name, self.token)
        with editing_json(connection_file(self.home)) as saved:
            saved.update(version=FORMAT_VERSION, **self.settings)


def worker_folder(home: Path) -> Path:
    return home / "worker"


def connection_file(home: Path) -> Path:
    return worker_folder(home) / "connection.json"


def token_name(url: str) -> str:
    """A token is stored under its server's address, so that no other server is ever sent it."""
    return f"worker {url}"


def saved_settings(home: Path) -> ConnectionSettings | None:
    if not (saved := read_versioned(file := connection_file(home))):
        return None
    try:
        return msgspec.convert(saved, ConnectionSettings, strict=False)
    except ValueError as error:
        raise TianshuError(f"{file}: {error}. Mend the file, or remove it and run {CONNECT_COMMAND}.") from None


def saved_token(home: Path, url: str) -> str:
    credentials = Credentials(home)
    if not credentials.has(token_name(url)):
        raise TianshuError(f"This worker has no token for {url}. {TOKEN_ADVICE}")
    try:
        token = credentials.get(token_name(url))
    except TianshuError:
        raise TianshuError("The worker's token is in the OS keyring, which is locked. Unlock it first.") from None
    if not token:
        raise TianshuError(f"The worker's token is gone from the OS keyring. {TOKEN_ADVICE}")
    return token


def saved_connection(home: Path) -> WorkerConnection:
    if not (settings := saved_settings(home)):
        raise TianshuError(f"This machine is not connected to a server. Run {CONNECT_COMMAND}.")
    return WorkerConnection.create(settings, home, saved_token(home, settings.url))


def _home_key(home: Path) -> bytes:
    file = worker_folder(home) / "secret.json"  # The name keeps agents from reading it.
    if "key" not in (saved := read_versioned(file)):
        with editing_json(file) as saved:
            saved.setdefault("version", FORMAT_VERSION)
            saved.setdefault("key", os.urandom(32).hex())
    return str(saved["key"]).encode()


def read_versioned(file: Path) -> Json:
    """Reads one of the worker's plain JSON files, which all share `FORMAT_VERSION`."""
    if (saved := read_json(file)).get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise TianshuError(f"{file} was saved by a newer Tianshu. Run `tianshu update`.")
    return saved
