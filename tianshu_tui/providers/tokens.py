"""Stores and refreshes OAuth tokens. A refresh token works once, so only one process at a time may use it."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import Any

from filelock import FileLock, Timeout
from msgspec.structs import asdict, replace

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder
from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.providers.catalog import Endpoint
from tianshu_tui.providers.failures import AttemptFailed, key_advice
from tianshu_tui.providers.http import ProviderHttp

RENEW_EARLY_SECONDS = 300
TIMEOUT_SECONDS = 20
LOCK_SECONDS = 60
_EXPIRED_CODES = r"invalid_grant|invalid_refresh_token|token_expired|refresh_token_(reused|invalidated)"


class Tokens(Value):
    """Stored as one secret under the provider's name, or the server's address."""

    client_id: str
    access: str
    refresh: str
    expires_at: float
    version: int = 1

    def __repr__(self) -> str:
        return "Tokens(…)"

    @classmethod
    def granted(cls, client_id: str, answer: Json, refresh: str = "") -> "Tokens":
        if not isinstance(answer.get("access_token"), str):
            raise AttemptFailed("unavailable", "the sign-in server sent no token")
        expires_at = time.time() + float(answer.get("expires_in") or 3600)
        return cls(client_id, answer["access_token"], answer.get("refresh_token") or refresh, expires_at)

    @classmethod
    def stored(cls, name: str, credentials: Credentials) -> "Tokens | None":
        try:
            return cls(**json.loads(credentials.get(name) or ""))
        except (ValueError, TypeError):
            return None

    def save(self, name: str, credentials: Credentials) -> None:
        credentials.set(name, json.dumps(asdict(self)))


def issuer_http(endpoint: Endpoint) -> ProviderHttp:
    """Returns a client that uses the provider's proxy, without the headers that are meant for its API."""
    return ProviderHttp(replace(endpoint, headers={}, idle_seconds=TIMEOUT_SECONDS))


async def request_tokens(http: ProviderHttp, endpoint: Endpoint, **form: str) -> Json:
    oauth = endpoint.oauth
    return await http.fetch(oauth["issuer"] + oauth["token"], form={**form, "resource": oauth["resource"]})


def access_token(endpoint: Endpoint, credentials: Credentials, refused: str | None) -> str:
    if token := fresh_token(endpoint.name, credentials, refused, lambda old: _refresh(endpoint, old)):
        return token
    raise ProviderError("auth", f"You are not signed in to {endpoint.label}. {key_advice(endpoint)}")


def fresh_token(
    name: str, credentials: Credentials, refused: str | None, refresh: Callable[[Tokens], Coroutine[Any, Any, Tokens]]
) -> str:
    """Returns a valid access token, or "" if there is no such sign-in.

    Blocks. Call it in a thread: that also keeps a cancellation from losing a rotated token before it is saved.
    """

    def is_stale(tokens: Tokens) -> bool:
        return tokens.access == refused or tokens.expires_at - time.time() <= RENEW_EARLY_SECONDS

    if (tokens := Tokens.stored(name, credentials)) and is_stale(tokens):
        make_private_folder(credentials.file.parent)
        try:
            with FileLock(credentials.file.with_name(".sign-in.lock"), timeout=LOCK_SECONDS, mode=PRIVATE_FILE):
                if (tokens := Tokens.stored(name, credentials)) and is_stale(tokens):
                    tokens = asyncio.run(refresh(tokens))
                    tokens.save(name, credentials)
        except Timeout:
            raise AttemptFailed("unavailable", "another instance is still renewing the sign-in") from None
    return tokens.access if tokens else ""


async def _refresh(endpoint: Endpoint, old: Tokens) -> Tokens:
    async with aclosing(issuer_http(endpoint)) as http:
        try:
            form = {"grant_type": "refresh_token", "client_id": old.client_id, "refresh_token": old.refresh}
            return Tokens.granted(old.client_id, await request_tokens(http, endpoint, **form), old.refresh)
        except AttemptFailed as failure:
            if failure.fault == "auth" or re.search(_EXPIRED_CODES, failure.report):
                message = f"The sign-in to {endpoint.label} has expired. {key_advice(endpoint)}"
                raise ProviderError("auth", message) from None
            failure.detail = failure.detail.replace(old.refresh or "[hidden]", "[hidden]")
            raise
