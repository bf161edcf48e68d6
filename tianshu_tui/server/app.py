"""Builds the FastAPI app, and runs it under uvicorn."""

import socket
from importlib import import_module
from typing import cast

import uvicorn
from anyio import to_thread
from fastapi import APIRouter, FastAPI, Request, Response
from sqlalchemy import select
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tianshu_tui import __version__
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.server import credits, oauth, oidc, releases, signin, task_pages, turn_routes
from tianshu_tui.server.context import Replica, ThisReplica
from tianshu_tui.server.error_pages import handle_errors
from tianshu_tui.server.guard import RateLimiter, RequestGuard
from tianshu_tui.server.logs import start_logging
from tianshu_tui.server.offered_models import OfferedModels
from tianshu_tui.server.pages import page
from tianshu_tui.server.relay import routes as relay_routes
from tianshu_tui.server.relay.broker import StreamBroker
from tianshu_tui.server.relay.hosts import PreviewHosts
from tianshu_tui.server.tasks import owner_routes, worker_routes

SHUTDOWN_SECONDS = 5
GUESSES_PER_MINUTE = 10
HASHES_PER_MINUTE = 60

router = APIRouter()


def create_app(replica: Replica) -> FastAPI:
    app = FastAPI(title="Tianshu", version=__version__, docs_url=None, redoc_url=None)
    app.state.replica = replica
    app.state.broker = StreamBroker(replica.database)
    app.state.offered_models = OfferedModels(replica.settings.provider, Credentials(replica.paths.home))
    app.state.guess_limiter = RateLimiter(GUESSES_PER_MINUTE, "tries")
    app.state.hash_limiter = RateLimiter(HASHES_PER_MINUTE, "tries")
    if replica.settings.server.oidc:
        app.state.oidc = oidc.provider_for(replica.settings.server.oidc)
        app.include_router(oidc.pages)
    handle_errors(app)
    app.exception_handler(ClientDisconnect)(lambda *_: Response(status_code=400))  # A worker may abandon a poll.
    app.add_middleware(RequestGuard, replica=replica)
    app.add_middleware(PreviewHosts, replica=replica, broker=app.state.broker)  # The last added runs first.
    api = (credits, owner_routes, worker_routes, releases, oauth, turn_routes, relay_routes)
    pages = (oauth, signin, credits, task_pages, relay_routes)
    for routes in (router, *(module.router for module in api), *(module.pages for module in pages)):
        app.include_router(routes)
    app.router.routes.append(Route("/mcp", _McpEndpoint()))
    app.mount("/static", task_pages.RevalidatedStaticFiles())
    return app


class _McpEndpoint:
    """Imports the slow `mcp` package on first use. It is a class because Starlette treats a function as a view."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tools = await to_thread.run_sync(import_module, "tianshu_tui.server.tasks.mcp_tools")
        await tools.serve(scope, receive, send)


class _UvicornServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.replica.database.notifier.close()
        await super().shutdown(sockets)


def serve(app: FastAPI, listener: socket.socket) -> None:
    start_logging()
    # The access log is off because sign-in URLs contain secret codes.
    config = uvicorn.Config(
        app,
        access_log=False,
        log_config=None,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        ws="websockets-sansio",
        ws_ping_timeout=None,  # A pong can queue behind data that a slow client has not read yet.
    )
    _UvicornServer(config).run([listener])


@router.get("/docs", include_in_schema=False)
def api_page(request: Request) -> Response:
    return page("api", paths=request.app.openapi()["paths"])


@router.get("/health")
async def health(replica: ThisReplica) -> dict[str, str]:
    """200 while this replica can reach its database."""
    await replica.database.run(lambda db: db.execute(select(1)).one())
    return {"status": "ok", "version": __version__}
