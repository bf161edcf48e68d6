"""Who may talk to the sidecar. Any web page can send requests to loopback, and so can any user of the machine."""

from collections.abc import Callable, Sequence
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send


def refusal(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def guards(port: int, token: str, origins: Sequence[str]) -> list[Middleware]:
    def check_place(headers: Headers) -> Response | None:
        if headers.get("host") not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            return refusal(403, f"The Host must be 127.0.0.1:{port}.")
        if any(origin not in origins for origin in headers.getlist("origin")):
            return refusal(403, "That Origin is not allowed. If it is your front end's, start with --allow-origin.")
        return None

    def check_token(headers: Headers) -> Response | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and compare_digest(given.encode(), token.encode()):
            return None
        return refusal(401, "Send the token that the sidecar printed, as `Authorization: Bearer TOKEN`.")

    # A browser's preflight carries no token.
    cors = Middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    return [Middleware(_checked, check_place), cors, Middleware(_checked, check_token)]


def _checked(app: ASGIApp, check: Callable[[Headers], Response | None]) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else check(Headers(scope=scope))
        await (refused or app)(scope, receive, send)

    return guarded
