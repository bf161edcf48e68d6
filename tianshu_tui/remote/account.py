"""The user's account on a Tianshu server: the server's URL, a valid token, and the balance."""

import asyncio
import os
from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict

from tianshu_tui.base.money import format_usd
from tianshu_tui.base.text import escape_controls
from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.jsonfile import read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.network.client import http_client, httpx
from tianshu_tui.network.errors import UntrustedCertificate
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.providers.failures import CERTIFICATE_ADVICE, MAX_DETAIL_CHARACTERS, AttemptFailed
from tianshu_tui.providers.oauth_callback import open_browser
from tianshu_tui.providers.tokens import TIMEOUT_SECONDS, Tokens, fresh_token

T = TypeVar("T")


class ServerAccess(Value):
    url: str
    token: str

    def __repr__(self) -> str:
        return f"ServerAccess({self.url}, …)"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


class SignInConfig(Value):
    client_id: str
    authorization_endpoint: str
    device_authorization_endpoint: str
    token_endpoint: str
    revocation_endpoint: str


class AccountBalance(Value):
    handle: str
    balance_usd: Decimal

    @property
    def label(self) -> str:
        return f"{escape_controls(self.handle)} {format_usd(self.balance_usd)}"


class ServerRefused(ProviderError):
    """The server answered, with an error. `code` is OAuth's name for it, if it has one."""

    def __init__(self, url: str, response: httpx.Response) -> None:
        try:
            report: Json = msgspec.json.decode(response.content, type=dict)
        except msgspec.DecodeError:
            report = {}
        self.code = str(report.get("error", ""))
        why = report.get("detail") or report.get("error_description") or self.code or "Is that a Tianshu server?"
        self.why = escape_controls(str(why))[:MAX_DETAIL_CHARACTERS]
        message = f"{url} answered HTTP {response.status_code}: {self.why}"
        super().__init__("auth" if response.status_code == 401 else "rejected", message)
        self.is_passing = response.status_code == 429 or response.is_server_error


def is_outage(error: ProviderError) -> bool:
    """Whether the same request may work later, as when a server restarts behind its proxy."""
    return error.is_passing if isinstance(error, ServerRefused) else error.fault == "unavailable"


def parse_server_url(address: str) -> str:
    """Returns the origin of an address that a user typed."""
    address = address.strip()
    try:
        scheme = "http" if is_this_machine(address.partition(":")[0]) else "https"
        url = httpx.URL(address if "://" in address else f"{scheme}://{address}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise TianshuError("That is not a server's address. Write it as https://HOST or https://HOST:PORT.")
    origin = f"{url.scheme}://{url.netloc.decode()}"
    if url.scheme == "http" and not is_this_machine(url.host):
        raise TianshuError(f"Plain HTTP is refused except on loopback, so {origin} cannot be used. Use https://.")
    return origin


def is_this_machine(host: str) -> bool:
    """Stricter than `is_loopback`, which only chooses a route."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def user_credentials() -> Credentials:
    return Credentials(Paths.around(Path()).home)


def server_file(credentials: Credentials) -> Path:
    return credentials.file.with_name("server.json")


def server_url(credentials: Credentials) -> str | None:
    address = os.environ.get("TIANSHU_URL") or read_json(server_file(credentials)).get("url")
    return parse_server_url(str(address)) if address else None


def required_url(credentials: Credentials) -> str:
    if url := server_url(credentials):
        return url
    raise ProviderError("auth", "No server is set. Sign in with `tianshu login --url URL`, or set TIANSHU_URL.")


def token_from_environment() -> str:
    token = os.environ.get("TIANSHU_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ProviderError("auth", "TIANSHU_TOKEN holds a line break or a character that no token has. Copy it again.")
    return token


def server_access(credentials: Credentials, refused: str | None = None) -> ServerAccess:
    """Blocks; call it in a thread. After a 401, pass the token that was `refused`, and try once more.

    Tokens are stored under their server's address, so that no other server is ever sent them.
    """
    url = required_url(credentials)
    if token := token_from_environment():
        return ServerAccess(url, token)
    try:
        token = fresh_token(url, credentials, refused, lambda old: _refresh(url, old))
    except AttemptFailed as failure:
        raise ProviderError("unavailable", f"Cannot sign in to {url}: {failure.detail}. Try again.") from None
    if not token:
        raise ProviderError("auth", f"You are not signed in to {url}. Run `tianshu login`, or set TIANSHU_TOKEN.")
    return ServerAccess(url, token)


async def fetch_balance(credentials: Credentials) -> AccountBalance:
    access = await asyncio.to_thread(server_access, credentials)
    try:
        return await fetch(AccountBalance, f"{access.url}/api/cli/account", headers=access.headers)
    except ServerRefused as refusal:
        if refusal.fault != "auth":
            raise
    access = await asyncio.to_thread(server_access, credentials, access.token)
    return await fetch(AccountBalance, f"{access.url}/api/cli/account", headers=access.headers)


async def open_credits(credentials: Credentials) -> str:
    """Opens the page, and returns a line about it."""
    account, page = await fetch_balance(credentials), f"{required_url(credentials)}/credits"
    open_browser(page)
    return f"{escape_controls(account.handle)} has {format_usd(account.balance_usd)}. Your usage is at {page}"


async def sign_in_config(url: str) -> SignInConfig:
    """The endpoints receive tokens and are opened in a browser, so each has to be on the server itself."""
    config = await fetch(SignInConfig, f"{url}/api/cli/config")
    for name, address in asdict(config).items():
        if name.endswith("_endpoint") and not address.startswith(f"{url}/"):
            other = escape_controls(parse_server_url(address))
            raise ProviderError("auth", f"{url} says that its address is {other}. Run `tianshu login --url {other}`.")
    return config


async def fetch(kind: type[T], address: str, **request: Any) -> T:
    """Sends a POST if there is `data`, else a GET, and decodes the JSON body."""
    url = parse_server_url(address)
    try:
        async with http_client(idle_seconds=TIMEOUT_SECONDS) as client:
            response = await client.request("POST" if "data" in request else "GET", address, **request)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        is_untrusted = isinstance(error.__cause__, UntrustedCertificate)
        advice = CERTIFICATE_ADVICE if is_untrusted else "Check the address and the network."
        raise ProviderError("unavailable", f"Cannot reach {url} ({error}). {advice}") from None
    if response.status_code != 200:
        raise ServerRefused(url, response)
    return decode_response(kind, response.content, url)


def decode_response(kind: type[T], answer: bytes, url: str) -> T:
    try:
        return msgspec.json.decode(answer, type=kind)
    except msgspec.DecodeError:
        raise ProviderError("rejected", f"{url} does not answer as a Tianshu server. Check the address.") from None


async def _refresh(url: str, old: Tokens, *, may_retry: bool = True) -> Tokens:
    form = {"grant_type": "refresh_token", "client_id": old.client_id, "refresh_token": old.refresh}
    endpoint = (await sign_in_config(url)).token_endpoint
    try:
        answer = await fetch(dict, endpoint, data=form)
    except ProviderError as error:
        if isinstance(error, ServerRefused) and error.code == "invalid_grant":
            raise ProviderError("auth", f"The sign-in to {url} has ended. Run `tianshu login`.") from None
        if may_retry and is_outage(error):
            return await _refresh(url, old, may_retry=False)
        raise
    return Tokens.granted(old.client_id, answer, old.refresh)
