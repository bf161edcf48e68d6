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

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.workers import MAX_TASKS
from tianshu_tui.remote.account import is_this_machine
from tianshu_tui.server import tokens
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Replica
from tianshu_tui.server.pages import BROWSER
from tianshu_tui.server.tokens import Kind, Token

MAX_API_BYTES = 32 * 1024 * 1024
MAX_FORM_BYTES = 16 * 1024
ANONYMOUS_PER_MINUTE = 600


class Door(Value):
    paths: str
    kinds: tuple[Kind, ...]
    advice: str = "The token is missing, wrong or expired. Sign in with `tianshu login`, or check TIANSHU_TOKEN."
    takes_cookie: bool = False


_NEW_TOKEN = "Get a new token from the server's page or `tianshu admin worker-token`, and run `tianshu worker connect`."
_DOORS = (
    Door(r"/api/worker/enrol$", ("enrolment",), f"The worker token is wrong, expired or revoked. {_NEW_TOKEN}"),
    Door(r"/api/worker/", ("worker",), f"The server does not know this worker, or has revoked it. {_NEW_TOKEN}"),
    Door(r"/api/(tasks|workers)(/|$)", ("access",), takes_cookie=True),
    Door(r"/api/cli/(?!config$)", ("access", "lease")),
    Door(r"/api/(?!cli/)", ("access",)),
    # A model may get to read this one, so it opens nothing else, and nothing else opens this.
    Door(r"/mcp(/|$)", ("mcp",), "This needs a token from `tianshu admin mcp-token`. No other kind works here."),
)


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
        self._workers = Throttle(replica.settings.server.requests_per_minute * (MAX_TASKS + 1))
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
            if door := next((door for door in _DOORS if re.match(door.paths, path)), None):
                request.state.token = token = await self._token(request, door)
                request.state.account = Account(token.account_id or 0, token.handle or "")
                self._count(token, path)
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

    async def _token(self, request: HTTPConnection, door: Door) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        kinds = door.kinds if scheme.lower() == "bearer" else ()
        if door.takes_cookie and not scheme and (secret := BROWSER.read(request)):
            # A WebSocket has no method. Browsers name the page behind it, and behind all but a GET.
            if request.scope.get("method") != "GET" and "origin" not in request.headers:
                raise HTTPException(403, f"The request did not come from this server. Open {request.state.origin}")
            kinds = ("browser",)
        for kind in kinds:
            if (token := await self._database.run(tokens.find, kind, secret)) and token.account_id:
                return token
        self._strangers.count(address_of(request))
        raise HTTPException(401, door.advice, {"WWW-Authenticate": "Bearer"})

    def _count(self, token: Token, path: str) -> None:
        """A task's model steps, its events and its worker's heartbeats each have the rate of a whole account."""
        if token.kind == "worker":
            self._accounts.count(f"worker {token.family} {tokens.digest(path)}")
            self._workers.count(token.family)
        else:
            self._accounts.count(f"lease {token.family}" if token.kind == "lease" else str(token.account_id))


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
