"""Signs a browser in with OpenID Connect. The provider proves who the user is; `accounts` decides who may enter."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode

from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from tianshu_tui.config.server import OidcSettings
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.remote.account import parse_server_url
from tianshu_tui.server import accounts, tokens
from tianshu_tui.server.context import ThisReplica
from tianshu_tui.server.pages import Cookie, PageError, page_router, sign_in_browser

# The sign-in's state is kept in a cookie, so that any replica can finish it, but only for the same browser.
_STATE_COOKIE = Cookie("tianshu-oidc", 10 * tokens.MINUTE)

pages = page_router()


def provider_for(settings: OidcSettings) -> StarletteOAuth2App:
    parse_server_url(settings.issuer)
    variable = settings.client_secret_env
    if variable and not os.environ.get(variable):
        raise TianshuError(f"server.oidc.clientSecretEnv names {variable}, which is not set. Set it to the secret.")
    discovery = "/.well-known/openid-configuration"
    provider: StarletteOAuth2App = OAuth().register(
        "oidc",
        client_id=settings.client_id,
        client_secret=os.environ[variable].strip() if variable else None,
        server_metadata_url=settings.issuer.removesuffix(discovery).rstrip("/") + discovery,
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 20},
    )
    return provider


async def redirect_to_provider(request: Request, **extra_state: str) -> Response:
    with _translating_errors():
        attempt = await request.app.state.oidc.create_authorization_url(_callback_url(request))
    return _STATE_COOKIE.write(request, RedirectResponse(attempt.pop("url"), 303), urlencode(attempt | extra_state))


@pages.get("/oidc/callback")
async def finish_sign_in(
    request: Request, replica: ThisReplica, state: str = "", code: str = "", error: str = ""
) -> Response:
    attempt = dict(parse_qsl(_STATE_COOKIE.read(request)))
    if attempt.get("state") != state:
        raise PageError(400, "This sign-in was not started in this browser, or took too long. Start it again.")
    if not code:
        raise PageError(403, f"The identity provider refused the sign-in ({error[:100]}). Start it again.")
    with _translating_errors():
        claims = await _fetch_claims(request, code, attempt)
    identity, email = f"{claims['iss']} {claims['sub']}", str(claims.get("email", ""))
    if invitation := attempt.get("invitation"):
        account = await replica.database.run(accounts.link_identity, invitation, identity)
    else:
        verified = email if claims.get("email_verified") in (True, "true") else ""
        account = await replica.database.run(accounts.find_or_claim, identity, verified)
    if not account:
        raise PageError(403, f"{email or 'This identity'} has no account here. Ask the server's operator for a link.")
    return _STATE_COOKIE.write(request, await sign_in_browser(request, account, attempt.get("then", "")), "")


async def _fetch_claims(request: Request, code: str, attempt: dict[str, str]) -> dict[str, Any]:
    provider: StarletteOAuth2App = request.app.state.oidc
    token = await provider.fetch_access_token(_callback_url(request), code=code, code_verifier=attempt["code_verifier"])
    if not (claims := await provider.parse_id_token(token, attempt["nonce"])):
        raise PageError(502, "The identity provider sent no ID token. Tell the server's operator.")
    if "email" in claims or "userinfo_endpoint" not in provider.server_metadata:
        return dict(claims)
    return {**await provider.userinfo(token={**token, "userinfo": claims}), **claims}


def _callback_url(request: Request) -> str:
    return f"{request.state.origin}/oidc/callback"


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except PageError:
        raise
    except Exception as error:  # Authlib passes on the errors of whichever HTTP and JOSE libraries it found.
        reason = getattr(error, "error", None) or type(error).__name__
        logging.getLogger(__name__).warning("The OpenID Connect provider failed (%s). Check server.oidc.", reason)
        raise PageError(502, f"The identity provider failed ({reason}). Try again, or tell the operator.") from None
