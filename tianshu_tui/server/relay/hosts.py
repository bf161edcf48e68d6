"""The hosts of previews, one for each task and port. None of the server's own routes can be reached on them."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response, WebSocket
from fastapi.requests import HTTPConnection
from fastapi.responses import PlainTextResponse, RedirectResponse
from sqlalchemy import Connection
from starlette.types import ASGIApp, Receive, Scope, Send

from tianshu_tui.base.cancellation import first_of
from tianshu_tui.config.server import ServerSettings
from tianshu_tui.remote.account import is_this_machine
from tianshu_tui.server import tokens
from tianshu_tui.server.context import Replica
from tianshu_tui.server.database import Database
from tianshu_tui.server.guard import ANONYMOUS_PER_MINUTE, Throttle, address_of
from tianshu_tui.server.pages import BROWSER_SECONDS
from tianshu_tui.server.relay.exchange import Exchange
from tianshu_tui.server.relay.forwarding import Forwarder, Visit
from tianshu_tui.server.relay.headers import IN_A_FRAME

ENTRANCE = "/.tianshu/enter"
SIGN_OUT_SECONDS = 3
_COOKIE = "__Host-tianshu-preview"
_OWN_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}


def preview_domain(settings: ServerSettings) -> str | None:
    is_local = not settings.public_url or is_this_machine(urlsplit(settings.public_url).hostname or "")
    return settings.preview_domain or ("localhost" if is_local else None)


def origin_beside(server: str, host: str) -> str:
    """With the server's own scheme and port."""
    url = urlsplit(server)
    return f"{url.scheme}://{host}" + (f":{url.port}" if url.port else "")


async def until_signed_out(database: Database, token: tokens.Token) -> None:
    """A stream is checked only as it opens, so this runs beside it."""
    while True:
        await asyncio.sleep(SIGN_OUT_SECONDS)
        with suppress(HTTPException):  # The database is away.
            if not await database.run(tokens.is_live, token):
                return


class PreviewHosts:
    def __init__(self, app: ASGIApp, replica: Replica, exchange: Exchange) -> None:
        self._app = app
        self._database = replica.database
        self._forwarder = Forwarder(exchange)
        self._strangers = Throttle(ANONYMOUS_PER_MINUTE)
        domain = preview_domain(replica.settings.server)
        self._host = domain and re.compile(rf"(\d+-[\w-]+\.{re.escape(domain)})\.?(:\d+)?")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        named = "" if scope["type"] == "lifespan" else HTTPConnection(scope).headers.get("host", "").lower()
        if not (self._host and (host := self._host.fullmatch(named))):
            return await self._app(scope, receive, send)
        try:
            return await self._serve(host[1], scope, receive, send)
        except HTTPException as refusal:
            answer = PlainTextResponse(refusal.detail, refusal.status_code, _OWN_HEADERS)
            return await answer(scope, receive, send)

    async def _serve(self, host: str, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if scope["path"] == ENTRANCE:
            return await (await self._enter(host, request))(scope, receive, send)
        token = await self._database.run(tokens.find, "preview", request.cookies.get(_COOKIE, ""))
        if not (token and token.details["host"] == host):
            raise self._unknown(request)
        task, port, server = (token.details[name] for name in ("task", "port", "server"))
        visit = Visit(task, port, origin_beside(server, host), server)
        _check_sender(request, visit.origin)
        if scope["type"] == "websocket":
            forwarding = self._forwarder.websocket(visit, WebSocket(scope, receive, send))
        else:
            forwarding = self._forwarder.request(visit, Request(scope, receive), send)
        return await first_of(forwarding, until_signed_out(self._database, token))

    async def _enter(self, host: str, request: HTTPConnection) -> Response:
        if not (admitted := await self._database.run(_redeem, request.query_params.get("ticket", ""), host)):
            raise self._unknown(request)
        secret, page = admitted
        cookie = f"{_COOKIE}={secret}; Path=/; Max-Age={BROWSER_SECONDS}; HttpOnly; {IN_A_FRAME}"
        return RedirectResponse(page, 303, {**_OWN_HEADERS, "Set-Cookie": cookie})

    def _unknown(self, request: HTTPConnection) -> HTTPException:
        self._strangers.count(address_of(request))
        return HTTPException(403, "A preview is open only to its owner. Open it from the task's Preview tab.")


def _redeem(db: Connection, secret: str, host: str) -> tuple[str, str] | None:
    """The cookie is of the family of the browser's sign-in, and ends with it."""
    ticket = tokens.find(db, "preview_ticket", secret)
    if not (ticket and ticket.details["host"] == host and tokens.spend(db, ticket)):
        return None
    cookie = tokens.issue(db, "preview", ticket.account_id, BROWSER_SECONDS, family=ticket.family, **ticket.details)
    return cookie, origin_beside(ticket.details["server"], host) + ticket.details["path"]


def _check_sender(request: HTTPConnection, origin: str) -> None:
    """Another page, such as somebody else's preview, may lead the owner here, but not act in their name."""
    headers = request.headers
    site = headers.get("sec-fetch-site", "none")
    is_led_here = headers.get("sec-fetch-mode") == "navigate" and request.scope.get("method") == "GET"
    if not (site == "same-origin" or is_led_here or (site == "none" and headers.get("origin", origin) == origin)):
        raise HTTPException(403, "A preview takes no requests from other web pages.")
    if "service-worker" in headers:
        raise HTTPException(403, "A preview cannot have a service worker, which would see the next visit's ticket.")
