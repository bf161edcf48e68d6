"""The OAuth endpoints that sign a terminal in, and the two pages on which its user consents."""

from typing import Annotated, Any

from authlib.oauth2 import OAuth2Error
from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from sqlalchemy import Connection

from tianshu_tui.server import tokens
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Origin, ThisReplica
from tianshu_tui.server.oauth_server import CLIENT_ID, OAuthServer, decide_device
from tianshu_tui.server.pages import HOME, PageError, Visitor, own_address, page, page_router, refused_form

router = APIRouter()
pages = page_router()


async def _parameters(request: Request) -> dict[str, str]:
    return {name: str(value) for name, value in (await request.form(max_files=0)).items()}


async def _consent_id(request: Request, visitor: Visitor) -> str:
    """Identifies the user and the sign-in that a consent page asks about. The page's form sends it back."""
    return tokens.digest(f"{visitor.id} {request.query_params.get('code_challenge', '')}")


ConsentId = Annotated[str, Depends(_consent_id)]


async def _submitted_consent(
    request: Request, visitor: Visitor, expected: ConsentId, consent: Annotated[str, Form()] = ""
) -> str:
    if consent and consent != expected:
        changed = f"That page asked about another user, and this browser is now signed in as {visitor.handle}."
        raise PageError(409, "Nothing was allowed", changed, (f"Decide as {visitor.handle}", own_address(request)))
    return consent


SubmittedConsent = Annotated[str, Depends(_submitted_consent)]
Parameters = Annotated[dict[str, str], Depends(_parameters)]
Allowed = Annotated[bool, Form()]


@router.get("/api/cli/config")
async def config(origin: Origin) -> dict[str, str]:
    """The parameters of a sign-in. It needs no token."""
    return {
        "client_id": CLIENT_ID,
        "authorization_endpoint": f"{origin}/oauth/authorize",
        "device_authorization_endpoint": f"{origin}/oauth/device",
        "token_endpoint": f"{origin}/oauth/token",
        "revocation_endpoint": f"{origin}/oauth/revoke",
    }


@router.post("/oauth/token")
async def token(replica: ThisReplica, origin: Origin, form: Parameters) -> Response:
    """Trades an authorization code, a device code or a refresh token for new tokens (RFC 6749)."""
    return await replica.database.run(lambda db: OAuthServer(db, origin).create_token_response(form))


@router.post("/oauth/device")
async def device(replica: ThisReplica, origin: Origin, form: Parameters) -> Response:
    """Starts the sign-in of a machine without a browser (RFC 8628)."""
    return await replica.database.run(
        lambda db: OAuthServer(db, origin).create_endpoint_response("device_authorization", form)
    )


@router.post("/oauth/revoke")
async def revoke(replica: ThisReplica, token: Annotated[str, Form()]) -> dict[str, str]:
    """Ends the sign-in that an access or refresh token belongs to (RFC 7009)."""

    def end(db: Connection) -> None:
        if found := tokens.find(db, "refresh", token) or tokens.find(db, "access", token):
            tokens.revoke_family(db, found.family)

    await replica.database.run(end)
    return {}


@pages.get("/oauth/authorize")
async def ask_consent(
    request: Request, replica: ThisReplica, origin: Origin, visitor: Visitor, consent: ConsentId
) -> Response:
    def respond(db: Connection) -> Response:
        if tokens.family_has(db, consent, "refresh"):
            return _decided(visitor, allowed=True)
        _consent_grant(OAuthServer(db, origin), request, visitor)
        return page("authorize", visitor=visitor, consent=consent)

    return await replica.database.run(respond)


@pages.post("/oauth/authorize")
async def authorize(
    request: Request, replica: ThisReplica, visitor: Visitor, consent: SubmittedConsent, allowed: Allowed
) -> Response:
    def respond(db: Connection) -> Response:
        if tokens.family_has(db, consent, "refresh"):  # The terminal has its tokens, and no longer listens.
            return _decided(visitor, allowed=True)
        authority = OAuthServer(db, request.state.origin, family=consent)
        grant, user = _consent_grant(authority, request, visitor), visitor.id if allowed else None
        return authority.create_authorization_response(dict(request.query_params), user, grant)

    return await replica.database.run(respond)


@pages.get("/device")
async def ask_code(visitor: Visitor, consent: ConsentId) -> Response:
    return page("device", visitor=visitor, consent=consent)


@pages.post("/device")
async def submit_code(
    request: Request,
    replica: ThisReplica,
    visitor: Visitor,
    consent: SubmittedConsent,
    allowed: Allowed,
    code: Annotated[str, Form()] = "",
) -> Response:
    try:
        request.app.state.guess_limiter.count(f"code {visitor.id}")
        if not await replica.database.run(decide_device, code, visitor.id, allowed):
            raise HTTPException(400, "No terminal waits with that code. Check it, or run tianshu login --device again.")
    except HTTPException as refusal:
        return refused_form("device", refusal, visitor=visitor, consent=consent, code=code)
    return _decided(visitor, allowed=allowed)


def _consent_grant(authority: OAuthServer, request: Request, visitor: Account) -> Any:
    try:
        return authority.get_consent_grant(dict(request.query_params), visitor.id)
    except OAuth2Error as error:
        advice = "Copy all of it from the terminal, or run tianshu login again."
        raise PageError(400, "This sign-in's address is not valid", f"{advice} ({error.error})") from None


def _decided(visitor: Account, *, allowed: bool) -> Response:
    title = "The terminal is signed in" if allowed else "The terminal was refused"
    return page("message", visitor=visitor, title=title, text="You can close this page.", link=HOME)
