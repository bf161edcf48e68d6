"""What every request passes before a route sees it or its body is read: origin, token, rate and size."""

import re
import time
from math import ceil

from fastapi import HTTPException
from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tianshu_tui.providers.account import is_this_machine
from tianshu_tui.server import tokens
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Replica

MAX_API_BYTES = 32 * 1024 * 1024
MAX_FORM_BYTES = 16 * 1024
ANONYMOUS_PER_MINUTE = 600


class Throttle:
    """Counts in this replica's memory, so that a flood writes nothing."""

    def __init__(self, per_minute: int) -> None:
        self._rate = RateLimitItemPerMinute(per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count(self, key: str) -> None:
        if not self._limiter.hit(self._rate, key):
            wait = max(1, ceil(self._limiter.get_window_stats(self._rate, key).reset_time - time.time()))
            raise HTTPException(429, f"Too many requests. Try again in {wait} s.", {"Retry-After": str(wait)})


class Guard:
    def __init__(self, app: ASGIApp, replica: Replica) -> None:
        self._app = app
        self._database = replica.database
        self._public_url = replica.settings.server.public_url
        self._accounts = Throttle(replica.settings.server.requests_per_minute)
        self._strangers = Throttle(ANONYMOUS_PER_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            try:
                receive = await self._admit(HTTPConnection(scope), receive)
            except HTTPException as refusal:
                answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
                return await answer(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _admit(self, request: HTTPConnection, receive: Receive) -> Receive:
        path = request.scope["path"]
        if path != "/health":  # A load balancer asks often, and by the replica's own address.
            request.state.origin = self._origin(request)
            if path.startswith("/api/") and path != "/api/cli/config":
                request.state.account = await self._account(request)
                return _bounded(request, receive, MAX_API_BYTES)
            self._strangers.count(address_of(request))
        return _bounded(request, receive, MAX_FORM_BYTES)

    def _origin(self, request: HTTPConnection) -> str:
        # Any web page can point a name of its own at 127.0.0.1, so the Host header alone proves nothing.
        host = request.headers.get("host", "")
        if not (self._public_url or is_this_machine(re.sub(r":\d+$", "", host).strip("[]"))):
            raise HTTPException(403, "This server answers only on loopback. Its operator can set server.publicUrl.")
        origin = self._public_url or f"http://{host}"
        if request.headers.get("origin", origin) != origin:
            raise HTTPException(403, f"Requests from other web pages are refused. Open {origin} itself.")
        return origin

    async def _account(self, request: HTTPConnection) -> Account:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        token = await self._database.run(tokens.find, "access", secret) if scheme.lower() == "bearer" else None
        if not (token and token.account_id and token.handle):
            self._strangers.count(address_of(request))
            advice = "The token is missing, wrong or expired. Sign in with `tianshu login`, or check TIANSHU_TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        self._accounts.count(token.handle)
        return Account(token.account_id, token.handle)


def address_of(request: HTTPConnection) -> str:
    return request.client.host if request.client else ""


def _bounded(request: HTTPConnection, receive: Receive, limit: int) -> Receive:
    def check(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"The request is over the limit of {limit // 1024:,} KB. Send less.")

    check(int(request.headers.get("content-length", 0)))
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        check(received := received + len(message.get("body", b"")))
        return message

    return counting
