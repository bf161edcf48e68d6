"""Which server a worker works for, on what terms, and how it proves who it is.

The one-time token stays in the credential store. The secret that it is spent on is made from the token and a random key
of this home, so it is never lost and never stored: the same token works again here, and nowhere else.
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
CONNECT = "`tianshu worker connect --token-stdin`"
NEW_TOKEN = f'Get a new token from "Add worker" on the server\'s page, and run {CONNECT}.'


class Revoked(TianshuError):
    """The server will not have this worker, so starting it again cannot help."""


class Terms(Value, kw_only=True):
    """The part that is saved in the file."""

    url: str
    name: Name
    max_workers: Annotated[int, Meta(ge=1, le=MAX_TASKS)] | None = None
    direct: bool = False
    loopback: bool = True
    auto_update: bool = True
    scripts: bool = True


class Connection(Terms, kw_only=True):
    home: Path  # TIANSHU_HOME
    token: str  # The bearer of the enrolment, which may be repeated at each start.
    secret: str  # The bearer of everything else.

    def __repr__(self) -> str:
        return f"Connection({self.url}, {self.name}, …)"

    @property
    def terms(self) -> Json:
        return {key: getattr(self, key) for key in Terms.__struct_fields__}

    @classmethod
    def on(cls, terms: Terms, home: Path, token: str) -> "Connection":
        secret = hmac.new(_home_key(home), f"{terms.url} {token}".encode(), "sha256").hexdigest()
        return cls(**msgspec.structs.asdict(terms), home=home, token=token, secret=secret)

    def save(self) -> None:
        """The token of an earlier server stays, so that a mistyped address costs nothing."""
        credentials, name = Credentials(self.home), token_name(self.url)
        with suppress(TianshuError):
            if saved_connection(self.home) == self:
                return  # So that a worker starts on a full disk, and delivers what it has.
        if credentials.is_in_file(name):  # The service may depend on that.
            credentials.set_in_file(name, self.token)
        else:
            credentials.set(name, self.token)
        with editing_json(connection_file(self.home)) as saved:
            saved.update(version=FORMAT_VERSION, **self.terms)


def worker_folder(home: Path) -> Path:
    return home / "worker"


def connection_file(home: Path) -> Path:
    return worker_folder(home) / "connection.json"


def token_name(url: str) -> str:
    """A token is stored under its server's address, so that no other server is ever sent it."""
    return f"worker {url}"


def saved_terms(home: Path) -> Terms | None:
    if not (saved := read_versioned(file := connection_file(home))):
        return None
    try:
        return msgspec.convert(saved, Terms, strict=False)
    except ValueError as error:
        raise TianshuError(f"{file}: {error}. Mend the file, or remove it and run {CONNECT}.") from None


def saved_token(home: Path, url: str) -> str:
    credentials = Credentials(home)
    if not credentials.has(token_name(url)):
        raise TianshuError(f"This worker has no token for {url}. {NEW_TOKEN}")
    try:
        token = credentials.get(token_name(url))
    except TianshuError:
        raise TianshuError("The worker's token is in the OS keyring, which is locked. Unlock it first.") from None
    if not token:
        raise TianshuError(f"The worker's token is gone from the OS keyring. {NEW_TOKEN}")
    return token


def saved_connection(home: Path) -> Connection:
    if not (terms := saved_terms(home)):
        raise TianshuError(f"This machine is not connected to a server. Run {CONNECT}.")
    return Connection.on(terms, home, saved_token(home, terms.url))


def _home_key(home: Path) -> bytes:
    file = worker_folder(home) / "secret.json"  # The name keeps agents from reading it.
    if "key" not in (saved := read_versioned(file)):
        with editing_json(file) as saved:
            saved.setdefault("version", FORMAT_VERSION)
            saved.setdefault("key", os.urandom(32).hex())
    return str(saved["key"]).encode()


def read_versioned(file: Path) -> Json:
    """Any of the worker's plain JSON files, which share `FORMAT_VERSION`."""
    if (saved := read_json(file)).get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise TianshuError(f"{file} was saved by a newer Tianshu. Run `tianshu update`.")
    return saved
