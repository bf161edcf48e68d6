"""Middleware that checks each request's origin, token, rate and size before a route runs or the body is read."""

import re
import time
from math import ceil

from fastapi import HTTPException
from fastapi.requests import HTTPConnection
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
from tianshu_tui.server.error_pages import error_response
from tianshu_tui.server.pages import SIGN_IN_COOKIE
from tianshu_tui.server.tokens import Kind, Token

MAX_API_BYTES = 32 * 1024 * 1024
MAX_FORM_BYTES = 16 * 1024
ANONYMOUS_PER_MINUTE = 600


class AuthRule(Value):
    path_pattern: str
    kinds: tuple[Kind, ...]
    advice: str = "The token is missing, wrong or expired. Sign in with `tianshu login`, or check TIANSHU_TOKEN."
    takes_cookie: bool = False


_NEW_TOKEN = "Get a new token from the server's page or `tianshu admin worker-token`, and run `tianshu worker connect`."
_AUTH_RULES = (
    AuthRule(r"/api/worker/enrol$", ("enrolment",), f"The worker token is wrong, expired or revoked. {_NEW_TOKEN}"),
    AuthRule(r"/api/worker/", ("worker",), f"The server does not know this worker, or has revoked it. {_NEW_TOKEN}"),
    AuthRule(r"/api/(tasks|workers)(/|$)", ("access",), takes_cookie=True),
    AuthRule(r"/api/cli/(?!config$)", ("access", "lease")),
    AuthRule(r"/api/(?!cli/)", ("access",)),
    # A model may see an MCP token, so it works on no other route, and no other token works on this one.
    AuthRule(r"/mcp(/|$)", ("mcp",), "This needs a token from `tianshu admin mcp-token`. No other kind works here."),
)


class RateLimiter:
    """Counts requests in this replica's memory, so that a flood causes no database writes."""

    def __init__(self, per_minute: int, what: str = "requests") -> None:
        self._what = what
        self._rate = RateLimitItemPerMinute(per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count(self, key: str) -> None:
        if not self._limiter.hit(self._rate, key):
            wait = max(1, ceil(self._limiter.get_window_stats(self._rate, key).reset_time - time.time()))
            raise HTTPException(429, f"Too many {self._what}. Try again in {wait} s.", {"Retry-After": str(wait)})


class RequestGuard:
    def __init__(self, app: ASGIApp, replica: Replica) -> None:
        self._app = app
        self._database = replica.database
        self._public_url = replica.settings.server.public_url
        self._accounts = RateLimiter(replica.settings.server.requests_per_minute)
        self._workers = RateLimiter(replica.settings.server.requests_per_minute * (MAX_TASKS + 1))
        self._anonymous = RateLimiter(ANONYMOUS_PER_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            try:
                receive = await self._check(HTTPConnection(scope), receive)
            except HTTPException as refusal:
                response = await error_response(HTTPConnection(scope), refusal)
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _check(self, request: HTTPConnection, receive: Receive) -> Receive:
        path = request.scope["path"]
        if path != "/health":  # A load balancer polls this often, at the replica's own address.
            request.state.origin = self._origin(request)
            if rule := next((rule for rule in _AUTH_RULES if re.match(rule.path_pattern, path)), None):
                request.state.token = token = await self._authenticate(request, rule)
                request.state.account = Account(token.account_id or 0, token.handle or "")
                self._count(token, path)
                return _limit_body(request, receive, MAX_API_BYTES)
            self._anonymous.count(client_ip(request))
        return _limit_body(request, receive, MAX_FORM_BYTES)

    def _origin(self, request: HTTPConnection) -> str:
        # Any web page can point a name of its own at 127.0.0.1, so the Host header alone proves nothing.
        host = request.headers.get("host", "")
        if not (self._public_url or is_this_machine(re.sub(r":\d+$", "", host).strip("[]"))):
            raise HTTPException(403, "This server answers only on loopback. Its operator can set server.publicUrl.")
        origin = self._public_url or f"http://{host}"
        if request.headers.get("origin", origin) != origin:
            raise HTTPException(403, f"Requests from other web pages are refused. Open {origin} itself.")
        return origin

    async def _authenticate(self, request: HTTPConnection, rule: AuthRule) -> Token:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        kinds = rule.kinds if scheme.lower() == "bearer" else ()
        if rule.takes_cookie and not scheme and (secret := SIGN_IN_COOKIE.read(request)):
            # Browsers send Origin with every request but a GET, and with WebSockets, which have no method.
            if request.scope.get("method") != "GET" and "origin" not in request.headers:
                raise HTTPException(403, f"The request did not come from this server. Open {request.state.origin}")
            kinds = ("browser",)
        for kind in kinds:
            if (token := await self._database.run(tokens.find, kind, secret)) and token.account_id:
                if "replaces" in token.details:
                    await self._database.run(tokens.confirm_receipt, token)
                return token
        self._anonymous.count(client_ip(request))
        raise HTTPException(401, rule.advice, {"WWW-Authenticate": "Bearer"})

    def _count(self, token: Token, path: str) -> None:
        """A task's model steps, its events and its worker's heartbeats each get the rate limit of a whole account."""
        if token.kind == "worker":
            self._accounts.count(f"worker {token.family} {tokens.digest(path)}")
            self._workers.count(token.family)
        else:
            self._accounts.count(f"lease {token.family}" if token.kind == "lease" else str(token.account_id))


def client_ip(request: HTTPConnection) -> str:
    return request.client.host if request.client else ""


def _limit_body(request: HTTPConnection, receive: Receive, limit: int) -> Receive:
    def check(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"The request is over the limit of {limit // 1024:,} KB. Send less.")

    check(int(request.headers.get("content-length", 0)))
    received = 0

    async def counting_receive() -> Message:
        nonlocal received
        message = await receive()
        check(received := received + len(message.get("body", b"")))
        return message

    return counting_receive
