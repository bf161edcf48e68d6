"""Checks each request's host, origin and token, because any web page or local user can reach loopback."""

from collections.abc import Callable, Sequence
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def error_response(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def guard_middleware(port: int, token: str, origins: Sequence[str]) -> list[Middleware]:
    def check_origin(headers: Headers) -> Response | None:
        if headers.get("host") not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            return error_response(403, f"The Host must be 127.0.0.1:{port}.")
        if any(origin not in origins for origin in headers.getlist("origin")):
            return error_response(
                403, "That Origin is not allowed. If it is your front end's, start with --allow-origin."
            )
        return None

    def check_token(headers: Headers) -> Response | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and compare_digest(given.encode(), token.encode()):
            return None
        return error_response(401, "Send the token that the sidecar printed, as `Authorization: Bearer TOKEN`.")

    # A browser's preflight carries no token.
    cors = Middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    return [Middleware(_check_middleware, check_origin), cors, Middleware(_check_middleware, check_token)]


def _check_middleware(app: ASGIApp, check: Callable[[Headers], Response | None]) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else check(Headers(scope=scope))
        await (refused or app)(scope, receive, send)

    return guarded
