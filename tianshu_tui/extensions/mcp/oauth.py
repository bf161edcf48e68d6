"""OAuth login to an MCP server. The `mcp` package runs the flows, and the tokens are stored with providers' keys."""

import asyncio
import hashlib
import json
import os
import time
from dataclasses import replace  # noqa: TID251  (The package's settings are dataclasses.)
from functools import cache, partial
from urllib.parse import urlsplit

import httpx2
from filelock import FileLock
from mcp.client import oauth

from tianshu_tui import __version__
from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.jsonfile import LOCK_SECONDS
from tianshu_tui.extensions.mcp.config import OAuthEntry, ServerEntry
from tianshu_tui.extensions.mcp.context import McpContext
from tianshu_tui.extensions.mcp.errors import ServerError
from tianshu_tui.network.addresses import is_loopback
from tianshu_tui.network.dialling import CONNECT_SECONDS
from tianshu_tui.protocol.events import Announced

_NO_METADATA = "it publishes no OAuth metadata, so there is no login. If it takes a token, add it with --token-env."
_ASSERTION_SECONDS = 300
_certificates = cache(httpx2.create_ssl_context)  # Loading them blocks the event loop for 20 ms.


def http_client(url: str) -> httpx2.AsyncClient:
    """There is no read timeout here, because each request has the server's configured timeout."""
    trust_env = not is_loopback(urlsplit(url).hostname or "")
    return httpx2.AsyncClient(
        timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
        headers={"User-Agent": f"tianshu/{__version__}"},
        trust_env=trust_env,
        verify=_certificates(trust_env=trust_env),
    )


async def authenticator(entry: ServerEntry, context: McpContext) -> oauth.UserAuth:
    """Returns an auth that sends and refreshes the stored tokens, and never opens a browser."""
    configured, store = entry.oauth, _McpTokenStore(context.credentials)

    def with_settings(client: oauth.RegisteredClient | None) -> oauth.UserAuth:
        unattended = client and configured.grant == "client_credentials"
        settings = oauth.ServerSettings(
            client=client,
            grant=oauth.client_credentials if unattended else None,
            scopes=(configured.scopes or ()) if unattended else configured.scopes,
            # Clients that were registered for Claude Code use this redirect address.
            redirect_uri=f"http://localhost:{configured.callback_port}/callback" if configured.callback_port else None,
            allow_fixed_redirect_uri=bool(configured.callback_port or configured.client_metadata_url),
        )
        app = oauth.OAuthApp(
            "Tianshu",
            store=store,
            steps=_LenientIssuerSteps(),
            client_metadata_url=configured.client_metadata_url or None,
            server_settings={entry.url: settings},
            http_client_factory=partial(http_client, entry.url),
        )
        return app.auth(entry.url, user_id="local")

    if not configured.client_id:
        return with_settings(None)
    issuer = (await with_settings(None).discover()).authorization_server.issuer
    signer = partial(_client_assertion, configured) if configured.private_key else None
    secret = configured.client_secret or None
    client = oauth.RegisteredClient(
        issuer=issuer, client_id=configured.client_id, client_secret=secret, assertion_provider=signer
    )
    return with_settings(client)


async def log_in(entry: ServerEntry, context: McpContext, challenge: oauth.Challenge | None) -> None:
    async def visit(address: str) -> None:
        context.emit(Announced(f"Log in with your browser, at this address:\n{address}"))
        context.open_browser(address)

    try:
        await oauth.authorize_in_browser(await authenticator(entry, context), challenge, open_url=visit)
    except oauth.OAuthError as error:
        raise ServerError(await _explain(error, entry.url)) from None
    except (ValueError, RuntimeError) as error:
        raise ServerError(f'its "oauth" settings allow no login: {error}.') from None


async def log_out(entry: ServerEntry, context: McpContext) -> bool:
    """Deletes the tokens, and revokes them if their issuer can be reached. Returns False if there were none."""
    if not context.credentials.has(name := _stored_name(entry.url)):
        return False
    try:
        await (await authenticator(entry, context)).delete_tokens()
    except oauth.OAuthError:
        context.emit(Announced("The tokens could not be revoked, and are only forgotten.", "warning"))
    await asyncio.to_thread(context.credentials.delete, name)
    return True


async def _explain(error: oauth.OAuthError, url: str) -> str:
    if error.reason == "metadata_not_found" or await _endpoints_were_guessed(url):
        return _NO_METADATA
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return f'{error.issuer} registers no clients. Register one there, and put its "clientId" under "oauth".'
    return f"the login failed: {error}{f' ({error.description})' if error.description else ''}."


async def _endpoints_were_guessed(url: str) -> bool:
    """Without metadata, the package falls back on the fixed paths of the first MCP specification."""
    app = oauth.OAuthApp("Tianshu", store=oauth.InMemoryOAuthStore(), http_client_factory=partial(http_client, url))
    try:
        found = (await app.auth(url, user_id="local").discover()).authorization_server
    except oauth.OAuthError:
        return False
    return "revocation_endpoint" not in found.model_fields_set


async def _client_assertion(configured: OAuthEntry, audience: str) -> str:
    from joserfc import jwk, jwt
    from joserfc.errors import InvalidKeyTypeError

    try:
        key: jwk.Key = jwk.ECKey.import_key(configured.private_key)
    except (ValueError, InvalidKeyTypeError):
        key = jwk.RSAKey.import_key(configured.private_key)
    now = int(time.time())
    claims = {"iss": configured.client_id, "sub": configured.client_id, "aud": audience, "jti": os.urandom(16).hex()}
    header = {"alg": "ES256" if key.key_type == "EC" else "RS256"}
    return jwt.encode(header, {**claims, "iat": now, "exp": now + _ASSERTION_SECONDS}, key)


def _stored_name(url: str) -> str:
    return f"mcp-{hashlib.sha256(url.encode()).hexdigest()[:12]}"


class _LenientIssuerSteps(oauth.OAuthSteps):
    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        """Accepts a wrong issuer, as some early servers send, but only if every endpoint is on the server's origin."""
        try:
            return await super().discover(ctx)
        except oauth.OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(ctx, settings=lenient))
            fields = {"issuer", "authorization_endpoint", "token_endpoint", "registration_endpoint"}
            addresses = found.authorization_server.model_dump(include=fields, exclude_none=True).values()
            if {urlsplit(address)[:2] for address in addresses} != {urlsplit(ctx.server_url)[:2]}:
                raise
            return found


class _McpTokenStore(oauth.InMemoryOAuthStore):
    """Persists only the tokens. The file lock stops two processes from spending the same refresh token."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__()
        self._credentials = credentials

    async def get(self, key: oauth.StoreKey) -> str | None:
        if key.kind == "tokens" and key.context:
            return await asyncio.to_thread(self._read, _stored_name(key.context.server_url))
        return await super().get(key)

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        if key.kind == "tokens" and key.context:
            return await asyncio.to_thread(self._swap, _stored_name(key.context.server_url), expected, value)
        return await super().compare_and_set(key, expected, value, ttl)

    def _read(self, name: str) -> str | None:
        stored = self._credentials.get(name)
        return str(json.loads(stored)["record"]) if stored else None

    def _swap(self, name: str, expected: str | None, value: str | None) -> bool:
        make_private_folder(home := self._credentials.file.parent)
        with FileLock(home / ".mcp-tokens.lock", timeout=LOCK_SECONDS, mode=PRIVATE_FILE):
            if self._read(name) != expected:
                return False
            if value is None:
                self._credentials.delete(name)
            else:
                tokens = oauth.StoredTokens.model_validate_json(value).tokens
                to_mask = {"access": tokens and tokens.access_token, "refresh": tokens and tokens.refresh_token}
                self._credentials.set(name, json.dumps({**to_mask, "record": value}))
            return True
