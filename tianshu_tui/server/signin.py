"""The pages that sign a browser in and out, and that accept a new user's invitation."""

import unicodedata
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from fastapi import Form, HTTPException, Request, Response

from tianshu_tui.server import accounts, oidc, tokens
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Replica, ThisReplica
from tianshu_tui.server.guard import client_ip
from tianshu_tui.server.pages import (
    SIGN_IN,
    SIGN_IN_COOKIE,
    PageError,
    onward,
    page,
    page_router,
    refused_form,
    sign_in_browser,
    signed_in_account,
    used_link,
)

MIN_PASSWORD_LENGTH = 12

_HASHER = PasswordHasher()
_HASH_LIMITER = CapacityLimiter(2)  # Each hash takes 64 MB and a core.

Field = Annotated[str, Form()]

pages = page_router()


@pages.get("/sign-in")
async def ask_password(request: Request, replica: ThisReplica, then: str = "", again: bool = False) -> Response:
    if replica.settings.server.oidc:
        return await oidc.redirect_to_provider(request, again=again, then=then)
    return page("sign-in")


@pages.post("/sign-in")
async def sign_in(
    request: Request, replica: ThisReplica, name: Field = "", password: Field = "", then: str = ""
) -> Response:
    _require_password_sign_in(replica)
    try:
        if not (account := await _check_password(request, replica, name, password)):
            raise HTTPException(400, "The name or the password is wrong.")
    except HTTPException as refusal:
        return refused_form("sign-in", refusal, name=name)
    return await sign_in_browser(request, account, onward(request, then))


@pages.post("/sign-out")
async def sign_out(request: Request, replica: ThisReplica) -> Response:
    if token := await replica.database.run(tokens.find, "browser", SIGN_IN_COOKIE.read(request)):
        await replica.database.run(tokens.revoke_family, token.family)
    signed_out = page("message", title="Signed out", text="Your terminals stay signed in.", link=SIGN_IN)
    return SIGN_IN_COOKIE.write(request, signed_out, "")


@pages.get("/welcome")
async def ask_new_password(request: Request, replica: ThisReplica, invitation: str = "") -> Response:
    invited, is_used = await _invited(replica, invitation)
    if is_used:
        if await signed_in_account(request) != invited:
            raise used_link()
        return onward(request)
    if replica.settings.server.oidc:
        return await oidc.redirect_to_provider(request, invitation=invitation)
    return await _welcome_page(replica, invited)


@pages.post("/welcome")
async def set_password(request: Request, replica: ThisReplica, password: Field = "", invitation: str = "") -> Response:
    _require_password_sign_in(replica)
    (invited, is_used), account = await _invited(replica, invitation), None
    if not is_used:
        if len(password) < MIN_PASSWORD_LENGTH:
            return await _welcome_page(replica, invited, "That password is too short.")
        hashed = await to_thread.run_sync(_hash_password, password, limiter=_HASH_LIMITER)
        account = await replica.database.run(accounts.accept_invitation, invitation, password_hash=hashed)
    # After a double click the browser sees only the second answer. The password shows that it is the same person.
    if account := account or await _check_password(request, replica, invited.handle, password):
        return await sign_in_browser(request, account, onward(request))
    raise used_link()


async def _invited(replica: Replica, invitation: str) -> tuple[Account, bool]:
    """Returns the link's account, and whether the link has been used."""
    if (token := await replica.database.run(tokens.find, "invitation", invitation)) and token.account_id:
        return Account(token.account_id, token.handle or ""), token.spent
    raise used_link()


async def _welcome_page(replica: Replica, invited: Account, problem: str = "") -> Response:
    workers = await replica.database.run(accounts.workers_at_stake, invited.id)
    status = 400 if problem else 200
    return page("welcome", status, name=invited.handle, shortest=MIN_PASSWORD_LENGTH, workers=workers, problem=problem)


async def _check_password(request: Request, replica: Replica, name: str, password: str) -> Account | None:
    ip = client_ip(request)
    request.app.state.guess_limiter.count(f"password {ip} {tokens.digest(accounts.normalize_handle(name))}")
    request.app.state.hash_limiter.count(ip)
    account, hashed = await replica.database.run(accounts.find_with_password, name) or (None, None)
    return account if await to_thread.run_sync(_verify_password, hashed, password, limiter=_HASH_LIMITER) else None


def _require_password_sign_in(replica: Replica) -> None:
    if replica.settings.server.oidc:
        raise PageError(403, "This server takes no passwords", "Sign in with its identity provider.", SIGN_IN)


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
