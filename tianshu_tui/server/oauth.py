"""The OAuth endpoints that sign a terminal in, and the two pages on which its user consents."""

from typing import Annotated

from authlib.oauth2 import OAuth2Error
from fastapi import APIRouter, Depends, Form, Request, Response
from sqlalchemy import Connection

from tianshu_tui.server import tokens
from tianshu_tui.server.context import Origin, ThisReplica
from tianshu_tui.server.oauth_server import CLIENT_ID, OAuthServer, decide_device
from tianshu_tui.server.pages import PageError, Visitor, page, page_router

router = APIRouter()
pages = page_router()


async def _parameters(request: Request) -> dict[str, str]:
    return {name: str(value) for name, value in (await request.form(max_files=0)).items()}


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
    """Trades an authorization code, a device code or a refresh token for new tokens (RFC 6749). Each works once."""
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
async def ask_consent(visitor: Visitor) -> Response:
    return page("authorize", visitor=visitor)


@pages.post("/oauth/authorize")
async def authorize(
    request: Request, replica: ThisReplica, origin: Origin, visitor: Visitor, allowed: Allowed
) -> Response:
    def respond(db: Connection) -> Response:
        authority, query = OAuthServer(db, origin), dict(request.query_params)
        grant = authority.get_consent_grant(query, visitor.id)
        return authority.create_authorization_response(query, visitor.id if allowed else None, grant)

    try:
        return await replica.database.run(respond)
    except OAuth2Error as error:
        reason = error.description or error.error
        raise PageError(400, f"This sign-in's address is not valid: {reason} Run tianshu login again.") from None


@pages.get("/device")
async def ask_code(visitor: Visitor) -> Response:
    return page("device", visitor=visitor)


@pages.post("/device")
async def submit_code(
    request: Request, replica: ThisReplica, visitor: Visitor, allowed: Allowed, code: Annotated[str, Form()] = ""
) -> Response:
    request.app.state.guess_limiter.count(f"code {visitor.id}")
    if not await replica.database.run(decide_device, code, visitor.id, allowed):
        problem = "No terminal waits with that code. Check it, or run tianshu login --device again."
        return page("device", 400, visitor=visitor, problem=problem)
    title = "The terminal is signed in" if allowed else "The terminal was refused"
    return page("message", visitor=visitor, title=title, text="You can close this page.")
