"""Middleware that serves each preview on a host name of its own, where none of the server's routes can be reached."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response, WebSocket
from fastapi.requests import HTTPConnection
from fastapi.responses import PlainTextResponse, RedirectResponse
from sqlalchemy import Connection
from starlette.types import ASGIApp, Receive, Scope, Send

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.config.server import ServerSettings
from tianshu_tui.remote.account import is_this_machine
from tianshu_tui.server import tokens
from tianshu_tui.server.context import Replica
from tianshu_tui.server.database import Database
from tianshu_tui.server.error_pages import is_from_browser
from tianshu_tui.server.guard import ANONYMOUS_PER_MINUTE, RateLimiter, client_ip
from tianshu_tui.server.pages import BROWSER_SECONDS, page
from tianshu_tui.server.relay.broker import StreamBroker
from tianshu_tui.server.relay.forwarding import PreviewProxy, PreviewSite
from tianshu_tui.server.relay.headers import FRAME_COOKIE_ATTRIBUTES

ENTER_PATH = "/.tianshu/enter"
SIGN_OUT_SECONDS = 3
_COOKIE = "__Host-tianshu-preview"
_OWN_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}


def preview_domain(settings: ServerSettings) -> str | None:
    is_local = not settings.public_url or is_this_machine(urlsplit(settings.public_url).hostname or "")
    return settings.preview_domain or ("localhost" if is_local else None)


def origin_for_host(server: str, host: str) -> str:
    """Returns the origin of `host` with the server's scheme and port."""
    url = urlsplit(server)
    return f"{url.scheme}://{host}" + (f":{url.port}" if url.port else "")


async def until_signed_out(database: Database, token: tokens.Token) -> None:
    """Returns once the sign-in ends. The guard checks a stream only when it opens, so this runs alongside it."""
    while True:
        await asyncio.sleep(SIGN_OUT_SECONDS)
        with suppress(HTTPException):  # The database is unavailable.
            if not await database.run(tokens.is_live, token):
                return


class PreviewHosts:
    def __init__(self, app: ASGIApp, replica: Replica, broker: StreamBroker) -> None:
        self._app = app
        self._database = replica.database
        self._public_url = replica.settings.server.public_url
        self._forwarder = PreviewProxy(broker)
        self._anonymous = RateLimiter(ANONYMOUS_PER_MINUTE)
        domain = preview_domain(replica.settings.server)
        self._host = domain and re.compile(rf"(\d+-[\w-]+\.{re.escape(domain)})\.?(:\d+)?")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host_header = "" if scope["type"] == "lifespan" else HTTPConnection(scope).headers.get("host", "").lower()
        if not (self._host and (host := self._host.fullmatch(host_header))):
            return await self._app(scope, receive, send)
        try:
            return await self._serve(host[1], scope, receive, send)
        except HTTPException as refusal:
            return await self._refuse(HTTPConnection(scope), host[1], refusal)(scope, receive, send)

    def _refuse(self, request: HTTPConnection, host: str, refusal: HTTPException) -> Response:
        if not is_from_browser(request):
            return PlainTextResponse(refusal.detail, refusal.status_code, _OWN_HEADERS)
        server = self._public_url or f"http://127.0.0.1:{request.url.port}"
        task = f"{server}/tasks/{host.partition('.')[0].partition('-')[2]}#preview"
        # The page holds no form, so it is harmless in any frame.
        return page("preview-error", refusal.status_code, allows=["frame-ancestors *"], text=refusal.detail, task=task)

    async def _serve(self, host: str, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if scope["path"] == ENTER_PATH:
            return await (await self._enter(host, request))(scope, receive, send)
        token = await self._database.run(tokens.find, "preview", request.cookies.get(_COOKIE, ""))
        if not (token and token.details["host"] == host):
            raise self._forbidden(request)
        task, port, server = (token.details[name] for name in ("task", "port", "server"))
        site = PreviewSite(task, port, origin_for_host(server, host), server)
        _check_sender(request, site.origin)
        if scope["type"] == "websocket":
            forwarding = self._forwarder.websocket(site, WebSocket(scope, receive, send))
        else:
            forwarding = self._forwarder.request(site, Request(scope, receive), send)
        return await run_until_first_ends(forwarding, until_signed_out(self._database, token))

    async def _enter(self, host: str, request: HTTPConnection) -> Response:
        if not (redeemed := await self._database.run(_redeem, request.query_params.get("ticket", ""), host)):
            raise self._forbidden(request)
        secret, address = redeemed
        cookie = f"{_COOKIE}={secret}; Path=/; Max-Age={BROWSER_SECONDS}; HttpOnly; {FRAME_COOKIE_ATTRIBUTES}"
        return RedirectResponse(address, 303, {**_OWN_HEADERS, "Set-Cookie": cookie})

    def _forbidden(self, request: HTTPConnection) -> HTTPException:
        self._anonymous.count(client_ip(request))
        return HTTPException(403, "A preview is open only to its owner. Open it from the task's Preview tab.")


def _redeem(db: Connection, secret: str, host: str) -> tuple[str, str] | None:
    """Trades a ticket for a cookie and the URL to open. The cookie is revoked with the browser's sign-in."""
    ticket = tokens.find(db, "preview_ticket", secret)
    if not (ticket and ticket.details["host"] == host and tokens.spend(db, ticket)):
        return None
    cookie = tokens.issue(db, "preview", ticket.account_id, BROWSER_SECONDS, family=ticket.family, **ticket.details)
    return cookie, origin_for_host(ticket.details["server"], host) + ticket.details["path"]


def _check_sender(request: HTTPConnection, origin: str) -> None:
    """Another page, such as someone else's preview, may link here, but must not send requests as the owner."""
    headers = request.headers
    site = headers.get("sec-fetch-site", "none")
    is_navigation = headers.get("sec-fetch-mode") == "navigate" and request.scope.get("method") == "GET"
    if not (site == "same-origin" or is_navigation or (site == "none" and headers.get("origin", origin) == origin)):
        raise HTTPException(403, "A preview takes no requests from other web pages.")
    if "service-worker" in headers:
        raise HTTPException(403, "A preview cannot have a service worker, which would see the next visit's ticket.")
