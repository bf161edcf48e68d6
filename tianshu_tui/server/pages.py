"""What all web pages share: templates, security headers, the sign-in cookie and the CSRF check."""

from collections.abc import Sequence
from typing import Annotated, Any, cast
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader

from tianshu_tui.server import tokens
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Origin

BROWSER_SECONDS = 12 * tokens.HOUR

Link = tuple[str, str]  # Its label and its address.
HOME: Link = ("Go to your tasks", "/")
SIGN_IN: Link = ("Sign in", "/sign-in")

_TEMPLATES = Environment(loader=PackageLoader("tianshu_tui.server"), autoescape=True)
_POLICY = ("default-src 'none'", "style-src 'self' 'unsafe-inline'", "base-uri 'none'", "frame-ancestors 'none'")
_HEADERS = {
    "Referrer-Policy": "same-origin",  # With no-referrer, our own forms would lose their Origin.
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class PageError(HTTPException):
    """An error with a heading of its own, and a link to the next step."""

    def __init__(self, status: int, title: str, text: str, link: Link = HOME) -> None:
        super().__init__(status, text)
        self.title = title
        self.link = link


def used_link() -> PageError:
    advice = "If it was you who used it, sign in. Otherwise ask the server's operator for a new one."
    return PageError(404, "This link has been used or has expired", advice, SIGN_IN)


def page(template: str, status: int = 200, *, allows: Sequence[str] = (), **values: Any) -> Response:
    """`allows` adds or replaces directives of a Content-Security-Policy that permits only styles."""
    directives = {directive.split()[0]: directive for directive in (*_POLICY, *allows)}
    headers = {**_HEADERS, "Content-Security-Policy": "; ".join(directives.values())}
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status, headers)


def refused_form(template: str, refusal: HTTPException, **values: Any) -> Response:
    """Shows a form again, with the refusal as a banner."""
    response = page(template, refusal.status_code, problem=refusal.detail, **values)
    response.headers.update(refusal.headers or {})
    return response


def own_address(request: HTTPConnection) -> str:
    return f"{request.url.path}?{request.url.query}".rstrip("?")


def page_router() -> APIRouter:
    return APIRouter(dependencies=[Depends(_require_same_origin)], include_in_schema=False)


async def _require_same_origin(request: Request, origin: Origin) -> None:
    """Prevents CSRF: browsers send the Origin of the page that posted a form, and a page cannot forge it."""
    if request.method != "GET" and request.headers.get("origin") != origin:
        raise HTTPException(403, f"The form did not come from this server. Open {origin} and try again.")


class Cookie:
    def __init__(self, name: str, seconds: int) -> None:
        self._name = name
        self._seconds = seconds

    def read(self, request: HTTPConnection) -> str:
        return request.cookies.get(self._full_name(request), "")

    def write(self, request: Request, response: Response, value: str) -> Response:
        """An empty value deletes the cookie."""
        name, seconds = self._full_name(request), self._seconds if value else 0
        response.set_cookie(name, value, seconds, secure=name != self._name, httponly=True, samesite="lax")
        return response

    def _full_name(self, request: HTTPConnection) -> str:
        # The __Host- prefix stops a sibling subdomain from setting the cookie.
        return f"__Host-{self._name}" if request.state.origin.startswith("https:") else self._name


SIGN_IN_COOKIE = Cookie("tianshu", BROWSER_SECONDS)


async def signed_in_account(request: Request) -> Account | None:
    token = await request.app.state.replica.database.run(tokens.find, "browser", SIGN_IN_COOKIE.read(request))
    request.state.visitor = Account(token.account_id, token.handle) if token and token.account_id else None
    return cast(Account | None, request.state.visitor)


async def _visitor(request: Request) -> Account:
    if account := await signed_in_account(request):
        return account
    raise HTTPException(303, headers={"Location": f"/sign-in?{urlencode({'then': own_address(request)})}"})


Visitor = Annotated[Account, Depends(_visitor)]  # Redirects to the sign-in page, and back, if need be.


async def sign_in_browser(request: Request, account: Account, response: Response) -> Response:
    secret = await request.app.state.replica.database.run(tokens.issue, "browser", account.id, BROWSER_SECONDS)
    return SIGN_IN_COOKIE.write(request, response, secret)


def onward(request: Request, then: str = "") -> Response:
    """Redirects to `then`, which is always treated as a path on this server."""
    return RedirectResponse(request.state.origin + (then if then.startswith("/") else "/"), 303)
