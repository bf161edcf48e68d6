"""The sidecar's HTTP routes. Each open session has an engine of its own."""

import asyncio
import os
import traceback
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.bridges.sidecar.event_buffer import SseEventBuffer
from tianshu_tui.bridges.sidecar.guard import error_response
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.factory import engine_for
from tianshu_tui.engine.options import Options
from tianshu_tui.headless.printers import note
from tianshu_tui.presentation.status_text import crash_message
from tianshu_tui.protocol import ops
from tianshu_tui.protocol.events import EngineClosed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.session.store import SessionStore

MAX_BODY_BYTES = 4_000_000
MAX_SESSIONS = 32


class OpenSessionBody(Value, forbid_unknown_fields=True):
    folder: str = "."
    resume: str | None = None
    mode: Mode | None = None
    model: str | None = None
    full_screen: bool = False


class SidecarSession:
    """A running engine. It has its own id, because /clear, /resume and /fork change which stored session it shows."""

    def __init__(self, options: Options) -> None:
        self.id = os.urandom(8).hex()
        self.engine = engine_for(options)
        self.feed = SseEventBuffer()
        self._task = asyncio.create_task(self._run())

    @property
    def summary(self) -> dict[str, str]:
        return {"id": self.id, "session_id": self.feed.opened.session_id, "folder": self.feed.opened.folder}

    async def aclose(self) -> None:
        self.engine.submit(ops.Quit())
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            async for event in self.engine.events():
                self.feed.add(event)
        except Exception as error:
            traceback.print_exc()
            self.feed.add(EngineClosed(error=crash_message(error)))


class SidecarApi:
    def __init__(self, remote: bool | None) -> None:
        self._remote = remote
        self._open: dict[str, SidecarSession] = {}

    def app(self, guards: Sequence[Middleware]) -> Starlette:
        routes = [
            Route("/sessions", self._list),
            Route("/sessions", self._start, methods=["POST"]),
            Route("/sessions/{id}", self._close, methods=["DELETE"]),
            Route("/sessions/{id}/ops", self._submit, methods=["POST"]),
            Route("/sessions/{id}/events", self._events),
            Route("/sessions/{id}/pending", self._pending),
        ]
        return Starlette(
            routes=routes,
            middleware=guards,
            exception_handlers={HTTPException: _handle_http_error},
            lifespan=self._lifespan,
            max_body_size=MAX_BODY_BYTES,
        )

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        yield
        await asyncio.gather(*(session.aclose() for session in self._open.values()))

    async def _list(self, request: Request) -> Response:
        store = SessionStore(Paths.around(_folder(request.query_params.get("folder", "."))).sessions, note)
        stored = await asyncio.to_thread(store.summaries)
        return _json({"open": [session.summary for session in self._open.values()], "stored": stored})

    async def _start(self, request: Request) -> Response:
        options = msgspec.structs.asdict(await _parse_body(request, OpenSessionBody))
        options["folder"] = _folder(options["folder"])
        if len(self._open) >= MAX_SESSIONS:
            raise HTTPException(429, f"{MAX_SESSIONS} sessions are open, which is the limit. Close one with DELETE.")
        session = SidecarSession(Options(**options, lists_restores=False, remote=self._remote))
        self._open[session.id] = session
        await anext(session.feed.after(0))
        if closed := session.feed.closed:
            del self._open[session.id]
            raise HTTPException(409, closed.error)
        return _json(session.summary, 201)

    async def _close(self, request: Request) -> Response:
        await self._open.pop(self._session(request).id).aclose()
        return Response(status_code=204)

    async def _submit(self, request: Request) -> Response:
        session, op = self._session(request), await _parse_body(request, ops.Op)
        if session.feed.closed:
            raise HTTPException(409, "This session has closed. Open it again with POST /sessions.")
        if isinstance(op, ops.Response) and not session.feed.resolve_request(op):
            raise HTTPException(409, "No request waits for that answer. GET …/pending lists those that wait.")
        session.engine.submit(op)
        return Response(status_code=202)

    async def _events(self, request: Request) -> Response:
        feed, seen = self._session(request).feed, request.headers.get("last-event-id") or "0"
        if not (seen.isdecimal() and len(seen) < 20 and int(seen) <= feed.last_id):
            raise HTTPException(400, f"Last-Event-ID must be a number from 0 to {feed.last_id}.")
        if feed.closed and int(seen) == feed.last_id:
            return Response(status_code=204)  # This status tells an SSE client to stop reconnecting.
        return EventSourceResponse(feed.after(int(seen)), sep="\n")

    async def _pending(self, request: Request) -> Response:
        return _json(list(self._session(request).feed.pending.values()))

    def _session(self, request: Request) -> SidecarSession:
        if session := self._open.get(request.path_params["id"]):
            return session
        raise HTTPException(404, "No open session has that id. GET /sessions lists them.")


async def _parse_body(request: Request, kind: Any) -> Any:
    try:
        return msgspec.json.decode(await request.body() or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not what this route takes: {error}") from None


def _folder(name: str) -> Path:
    if not os.path.isdir(name):
        raise HTTPException(400, f"There is no folder {name}.")
    return Path(name)


def _json(value: object, status: int = 200) -> Response:
    return Response(dumps(value), status, media_type="application/json")


async def _handle_http_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return error_response(error.status_code, error.detail)
