"""What all web pages share: templates, security headers, the sign-in cookie and the CSRF check."""

from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader

from tianshu_tui.server import tokens
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Origin, ThisReplica

BROWSER_SECONDS = 12 * tokens.HOUR

_TEMPLATES = Environment(loader=PackageLoader("tianshu_tui.server"), autoescape=True)
_POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = {
    "Referrer-Policy": "same-origin",  # With no-referrer, our own forms would lose their Origin.
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class PageError(HTTPException):
    """An error that is rendered as an HTML page rather than as JSON."""


def page(template: str, status: int = 200, *, allows: Sequence[str] = (), **values: Any) -> Response:
    """`allows` adds directives to a Content-Security-Policy that permits only styles."""
    headers = {**_HEADERS, "Content-Security-Policy": "; ".join([_POLICY, *allows])}
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status, headers)


async def show_error(_: Request, error: PageError) -> Response:
    return page("message", error.status_code, title="That did not work", text=error.detail)


def page_router() -> APIRouter:
    return APIRouter(dependencies=[Depends(_require_same_origin)], include_in_schema=False)


async def _require_same_origin(request: Request, origin: Origin) -> None:
    """Prevents CSRF: browsers send the Origin of the page that posted a form, and a page cannot forge it."""
    if request.method != "GET" and request.headers.get("origin") != origin:
        raise PageError(403, f"The form did not come from this server. Open {origin} and try again.")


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


async def _visitor(request: Request, replica: ThisReplica) -> Account:
    token = await replica.database.run(tokens.find, "browser", SIGN_IN_COOKIE.read(request))
    if token and token.account_id and token.handle:
        return Account(token.account_id, token.handle)
    target = f"{request.url.path}?{request.url.query}".rstrip("?")
    raise HTTPException(303, headers={"Location": f"/sign-in?{urlencode({'then': target})}"})


Visitor = Annotated[Account, Depends(_visitor)]  # Redirects to the sign-in page, and back, if need be.


async def sign_in_browser(request: Request, account: Account, then: str = "") -> Response:
    """Sets the sign-in cookie and redirects to `then`, which is always treated as a path on this server."""
    secret = await request.app.state.replica.database.run(tokens.issue, "browser", account.id, BROWSER_SECONDS)
    path = then if then.startswith("/") else "/"
    return SIGN_IN_COOKIE.write(request, RedirectResponse(request.state.origin + path, 303), secret)
