"""Signing a browser in and out, and the one-time link with which a new user begins."""

import unicodedata
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from fastapi import Form, Request, Response

from tianshu_tui.server import accounts, oidc, tokens
from tianshu_tui.server.context import Here, Replica
from tianshu_tui.server.guard import address_of
from tianshu_tui.server.pages import BROWSER, PageError, admit, page, page_router

MIN_PASSWORD = 12
USED_LINK = "This link has been used or has expired. Ask the server's operator for a new one."

_HASHER = PasswordHasher()
_HASHING = CapacityLimiter(2)  # Each hash takes 64 MB and a core.

Field = Annotated[str, Form()]

pages = page_router()


@pages.get("/sign-in")
async def ask_password(request: Request, replica: Here, then: str = "") -> Response:
    return await oidc.leave(request, then=then) if replica.settings.server.oidc else page("sign-in")


@pages.post("/sign-in")
async def sign_in(request: Request, replica: Here, name: Field = "", password: Field = "", then: str = "") -> Response:
    _require_own_accounts(replica)
    request.app.state.guesses.count(f"password {address_of(request)} {tokens.digest(accounts.handle_of(name))}")
    request.app.state.hashes.count(address_of(request))
    found = await replica.database.run(accounts.with_password, name)
    if await to_thread.run_sync(_matches, found and found[1], password, limiter=_HASHING) and found:
        return await admit(request, found[0], then)
    return page("sign-in", 400, name=name, problem="The name or the password is wrong.")


@pages.post("/sign-out")
async def sign_out(request: Request, replica: Here) -> Response:
    if token := await replica.database.run(tokens.find, "browser", BROWSER.read(request)):
        await replica.database.run(tokens.end_family, token.family)
    return BROWSER.write(request, page("message", title="Signed out", text="Your terminals stay signed in."), "")


@pages.get("/welcome")
async def ask_new_password(request: Request, replica: Here, invitation: str = "") -> Response:
    handle = await _invited(replica, invitation)
    if replica.settings.server.oidc:
        return await oidc.leave(request, invitation=invitation)
    return page("welcome", name=handle, shortest=MIN_PASSWORD)


@pages.post("/welcome")
async def set_password(request: Request, replica: Here, password: Field = "", invitation: str = "") -> Response:
    _require_own_accounts(replica)
    handle = await _invited(replica, invitation)
    if len(password) < MIN_PASSWORD:
        return page("welcome", 400, name=handle, shortest=MIN_PASSWORD, problem="That password is too short.")
    hashed = await to_thread.run_sync(_hashed, password, limiter=_HASHING)
    if account := await replica.database.run(accounts.accept_invitation, invitation, password_hash=hashed):
        return await admit(request, account)
    raise PageError(404, USED_LINK)


async def _invited(replica: Replica, invitation: str) -> str:
    if (token := await replica.database.run(tokens.find, "invitation", invitation)) and token.handle:
        return token.handle
    raise PageError(404, USED_LINK)


def _require_own_accounts(replica: Replica) -> None:
    if replica.settings.server.oidc:
        raise PageError(403, "This server takes no passwords. Load the page again to sign in with its provider.")


def _hashed(password: str) -> str:
    return _HASHER.hash(_normal(password))


def _matches(hashed: str | None, password: str) -> bool:
    if hashed is None:
        _hashed(password)  # So that an unknown name takes as long as a wrong password.
        return False
    try:
        return _HASHER.verify(hashed, _normal(password))
    except VerifyMismatchError:
        return False


def _normal(password: str) -> str:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFKC", password)
