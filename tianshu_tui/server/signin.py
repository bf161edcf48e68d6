"""The pages that sign a browser in and out, and that accept a new user's invitation."""

import unicodedata
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from fastapi import Form, Request, Response

from tianshu_tui.server import accounts, oidc, tokens
from tianshu_tui.server.context import Replica, ThisReplica
from tianshu_tui.server.guard import client_ip
from tianshu_tui.server.pages import SIGN_IN_COOKIE, PageError, page, page_router, sign_in_browser

MIN_PASSWORD_LENGTH = 12
USED_LINK = "This link has been used or has expired. Ask the server's operator for a new one."

_HASHER = PasswordHasher()
_HASH_LIMITER = CapacityLimiter(2)  # Each hash takes 64 MB and a core.

Field = Annotated[str, Form()]

pages = page_router()


@pages.get("/sign-in")
async def ask_password(request: Request, replica: ThisReplica, then: str = "") -> Response:
    return await oidc.redirect_to_provider(request, then=then) if replica.settings.server.oidc else page("sign-in")


@pages.post("/sign-in")
async def sign_in(
    request: Request, replica: ThisReplica, name: Field = "", password: Field = "", then: str = ""
) -> Response:
    _require_password_sign_in(replica)
    ip = client_ip(request)
    request.app.state.guess_limiter.count(f"password {ip} {tokens.digest(accounts.normalize_handle(name))}")
    request.app.state.hash_limiter.count(ip)
    found = await replica.database.run(accounts.find_with_password, name)
    if await to_thread.run_sync(_verify_password, found and found[1], password, limiter=_HASH_LIMITER) and found:
        return await sign_in_browser(request, found[0], then)
    return page("sign-in", 400, name=name, problem="The name or the password is wrong.")


@pages.post("/sign-out")
async def sign_out(request: Request, replica: ThisReplica) -> Response:
    if token := await replica.database.run(tokens.find, "browser", SIGN_IN_COOKIE.read(request)):
        await replica.database.run(tokens.revoke_family, token.family)
    return SIGN_IN_COOKIE.write(request, page("message", title="Signed out", text="Your terminals stay signed in."), "")


@pages.get("/welcome")
async def ask_new_password(request: Request, replica: ThisReplica, invitation: str = "") -> Response:
    handle = await _invited_handle(replica, invitation)
    if replica.settings.server.oidc:
        return await oidc.redirect_to_provider(request, invitation=invitation)
    return page("welcome", name=handle, shortest=MIN_PASSWORD_LENGTH)


@pages.post("/welcome")
async def set_password(request: Request, replica: ThisReplica, password: Field = "", invitation: str = "") -> Response:
    _require_password_sign_in(replica)
    handle = await _invited_handle(replica, invitation)
    if len(password) < MIN_PASSWORD_LENGTH:
        return page("welcome", 400, name=handle, shortest=MIN_PASSWORD_LENGTH, problem="That password is too short.")
    hashed = await to_thread.run_sync(_hash_password, password, limiter=_HASH_LIMITER)
    if account := await replica.database.run(accounts.accept_invitation, invitation, password_hash=hashed):
        return await sign_in_browser(request, account)
    raise PageError(404, USED_LINK)


async def _invited_handle(replica: Replica, invitation: str) -> str:
    if (token := await replica.database.run(tokens.find, "invitation", invitation)) and token.handle:
        return token.handle
    raise PageError(404, USED_LINK)


def _require_password_sign_in(replica: Replica) -> None:
    if replica.settings.server.oidc:
        raise PageError(403, "This server takes no passwords. Load the page again to sign in with its provider.")


def _hash_password(password: str) -> str:
    return _HASHER.hash(_normalize(password))


def _verify_password(hashed: str | None, password: str) -> bool:
    if hashed is None:
        _hash_password(password)  # An unknown name must take as long as a wrong password.
        return False
    try:
        return _HASHER.verify(hashed, _normalize(password))
    except VerifyMismatchError:
        return False


def _normalize(password: str) -> str:
    """Keyboards differ in how they encode an accented letter."""
    return unicodedata.normalize("NFKC", password)
