"""Sign in with ChatGPT: an authorization code with PKCE, brought back by the browser or pasted by the user."""

import asyncio
import secrets
import uuid
from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any
from urllib.parse import urlencode

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.jsonfile import editing_json
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.providers.catalog import Endpoint
from tianshu_tui.providers.failures import AttemptFailed, key_advice
from tianshu_tui.providers.http import ProviderHttp
from tianshu_tui.providers.oauth_callback import OAuthCallback, open_browser
from tianshu_tui.providers.tokens import Tokens, issuer_http, request_tokens

NEW_CLIENT = "dynamic_agent_client"
PLAN_SCOPE = "chatgpt.tokens.use.direct"
SCOPES = f"openid profile email offline_access resource.invoke {PLAN_SCOPE}"
CLOCK_SKEW_SECONDS = 300


async def sign_in(endpoint: Endpoint, credentials: Credentials, asker: Asker, notify: Callable[[str], None]) -> str:
    """Stores the tokens and returns the access token, for `probe`. Raises `TianshuError`, also if the user gives up.

    The question that it asks is cancelled when the browser comes back by itself.
    """
    host_id, client_id = await asyncio.to_thread(_registration, endpoint, credentials)
    nonce = secrets.token_urlsafe(24)
    with closing(OAuthCallback()) as callback:
        query = {
            **callback.query,
            "client_id": client_id or NEW_CLIENT,
            "scope": SCOPES,
            "nonce": nonce,
            "resource": endpoint.oauth["resource"],
            "ext_agent_host_id": host_id,
            **({} if client_id else {"agent_name_hint": "Tianshu"}),
        }
        address = f"{endpoint.oauth['issuer']}{endpoint.oauth['authorize']}?{urlencode(query)}"
        notify(f"Sign in with ChatGPT in your browser, at this address:\n{address}")
        open_browser(address)
        answer = await callback.wait(asker, notify)
    client_id = answer.get("client_id") or client_id
    if "code" not in answer or not client_id:
        # The saved client may belong to another account, or have been disconnected.
        await asyncio.to_thread(_registration, endpoint, credentials, "")
        why = answer.get("error_description") or answer.get("error") or "no client was registered"
        raise TianshuError(f"The sign-in was refused: {escape_controls(why)[:300]}. {key_advice(endpoint)}")
    await asyncio.to_thread(_registration, endpoint, credentials, client_id)
    tokens = await _exchange_code(endpoint, client_id, nonce, callback.token_form(answer["code"]))
    await asyncio.to_thread(tokens.save, endpoint.name, credentials)
    return tokens.access


def _registration(endpoint: Endpoint, credentials: Credentials, new_client_id: str | None = None) -> tuple[str, str]:
    """Returns this installation's id and its client id at the provider, after saving any `new_client_id`."""
    with editing_json(credentials.file.with_name("sign-in.json")) as saved:
        saved.setdefault("version", 1)
        saved.setdefault("host_id", uuid.uuid4().urn)
        clients = saved.setdefault("clients", {})
        if new_client_id is not None:
            clients[endpoint.name] = new_client_id
    return saved["host_id"], clients.get(endpoint.name, "")


async def _exchange_code(endpoint: Endpoint, client_id: str, nonce: str, form: dict[str, str]) -> Tokens:
    async with aclosing(issuer_http(endpoint)) as http:
        try:
            answer = await request_tokens(http, endpoint, grant_type="authorization_code", client_id=client_id, **form)
            tokens = Tokens.granted(client_id, answer)
            await _verify_id_token(http, endpoint, answer, client_id, nonce)
        except AttemptFailed as failure:
            failure.advice = key_advice(endpoint)
            raise failure.error(endpoint, form.values()) from None
    if PLAN_SCOPE not in str(answer.get("scope", SCOPES)).split():
        raise TianshuError(
            "This account did not share its plan with Tianshu. Sign in with a Plus or Pro account and allow it, "
            "or use an API key with `tianshu config setup openai`."
        )
    return tokens


async def _verify_id_token(http: ProviderHttp, endpoint: Endpoint, answer: Json, client_id: str, nonce: str) -> None:
    issuer = endpoint.oauth["issuer"]
    try:
        metadata = await http.fetch(f"{issuer}/.well-known/openid-configuration")
        keys: Any = await http.fetch(metadata["jwks_uri"])
        token = jwt.decode(answer["id_token"], KeySet.import_key_set(keys), algorithms=["RS256"])
        jwt.JWTClaimsRegistry(
            leeway=CLOCK_SKEW_SECONDS,
            iss={"essential": True, "values": [issuer, f"{issuer}/"]},
            aud={"essential": True, "value": client_id},
            nonce={"essential": True, "value": nonce},
            exp={"essential": True},
        ).validate(token.claims)
    except (JoseError, KeyError, ValueError, TypeError) as error:
        raise TianshuError(
            f"The sign-in's ID token did not pass its check ({escape_controls(str(error))[:200]}), "
            f"so nothing was saved. Check this machine's clock. {key_advice(endpoint)}"
        ) from None
