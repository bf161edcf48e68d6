"""Puts a replica together, and runs it."""

import socket

import uvicorn
from fastapi import APIRouter, FastAPI
from sqlalchemy import select

from tianshu_tui import __version__
from tianshu_tui.server import credits
from tianshu_tui.server.context import Here, Replica
from tianshu_tui.server.guard import Guard

DRAIN_SECONDS = 5

router = APIRouter()


def create_app(replica: Replica) -> FastAPI:
    app = FastAPI(title="Tianshu", version=__version__, docs_url=None, redoc_url=None)
    app.state.replica = replica
    app.add_middleware(Guard, replica=replica)
    app.include_router(router)
    app.include_router(credits.router)
    return app


def serve(replica: Replica, listener: socket.socket) -> None:
    # No access log: the addresses of a sign-in hold its codes.
    config = uvicorn.Config(
        create_app(replica), access_log=False, log_level="warning", timeout_graceful_shutdown=DRAIN_SECONDS
    )
    uvicorn.Server(config).run([listener])


@router.get("/health")
async def health(replica: Here) -> dict[str, str]:
    """200 while this replica can reach its database."""
    await replica.database.run(lambda db: db.execute(select(1)).one())
    return {"status": "ok", "version": __version__}
