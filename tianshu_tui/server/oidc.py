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
from tianshu_tui.server.pages import (
    HOME,
    Cookie,
    PageError,
    onward,
    page,
    page_router,
    sign_in_browser,
    signed_in_account,
    used_link,
)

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


async def redirect_to_provider(request: Request, *, again: bool = False, **extra_state: str) -> Response:
    """With `again`, the provider asks who the user is even if it remembers them."""
    prompt = {"prompt": "login"} if again else {}
    with _translating_errors(extra_state):
        attempt = await request.app.state.oidc.create_authorization_url(_callback_url(request), **prompt)
    return _STATE_COOKIE.write(request, RedirectResponse(attempt.pop("url"), 303), urlencode(attempt | extra_state))


@pages.get("/oidc/callback")
async def finish_sign_in(
    request: Request, replica: ThisReplica, state: str = "", code: str = "", error: str = ""
) -> Response:
    attempt = dict(parse_qsl(_STATE_COOKIE.read(request)))
    if attempt.get("state") != state:
        if await signed_in_account(request):  # The page was loaded again after the sign-in had worked.
            return onward(request)
        raise _failure(400, "It was not started in this browser, or took too long.", attempt)
    if not code:
        raise _failure(403, f"The identity provider refused it ({error[:100]}).", attempt)
    with _translating_errors(attempt):
        claims = await _fetch_claims(request, code, attempt)
    identity, email = f"{claims['iss']} {claims['sub']}", str(claims.get("email", ""))
    run, response = replica.database.run, onward(request, attempt.get("then", ""))
    if invitation := attempt.get("invitation"):
        if not (account := await run(accounts.link_identity, invitation, identity)):
            raise used_link()
        if (token := await run(tokens.find, "invitation", invitation)) and token.account_id != account.id:
            text = f"It is for {token.handle}, and you are {account.handle}. Nothing has changed in either account."
            response = page("message", visitor=account, title="This link is not yours", text=text, link=HOME)
    else:
        verified = email if claims.get("email_verified") in (True, "true") else ""
        if not (account := await run(accounts.find_or_claim, identity, verified)):
            text = f"{email or 'This identity'} has no account here. Ask the server's operator for a link."
            raise PageError(403, "You are not signed in", text, ("Sign in as someone else", "/sign-in?again=true"))
    return _STATE_COOKIE.write(request, await sign_in_browser(request, account, response), "")


def _failure(status: int, reason: str, attempt: dict[str, str]) -> PageError:
    """The link starts the same sign-in again, with its invitation or its destination."""
    path, name = ("/welcome", "invitation") if "invitation" in attempt else ("/sign-in", "then")
    address = f"{path}?{urlencode({name: attempt.get(name, '')})}"
    return PageError(status, "The sign-in did not work", reason, ("Try again", address))


async def _fetch_claims(request: Request, code: str, attempt: dict[str, str]) -> dict[str, Any]:
    provider: StarletteOAuth2App = request.app.state.oidc
    token = await provider.fetch_access_token(_callback_url(request), code=code, code_verifier=attempt["code_verifier"])
    if not (claims := await provider.parse_id_token(token, attempt["nonce"])):
        raise _failure(502, "The identity provider sent no ID token. Tell the server's operator.", attempt)
    if "email" in claims or "userinfo_endpoint" not in provider.server_metadata:
        return dict(claims)
    return {**await provider.userinfo(token={**token, "userinfo": claims}), **claims}


def _callback_url(request: Request) -> str:
    return f"{request.state.origin}/oidc/callback"


@contextmanager
def _translating_errors(attempt: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except PageError:
        raise
    except Exception as error:  # Authlib passes on the errors of whichever HTTP and JOSE libraries it found.
        reason = getattr(error, "error", None) or type(error).__name__
        logging.getLogger(__name__).warning("The OpenID Connect provider failed (%s). Check server.oidc.", reason)
        problem = f"The identity provider failed ({reason}). If it lasts, tell the server's operator."
        raise _failure(502, problem, attempt) from None
