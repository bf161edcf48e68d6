"""The routes that an owner calls, from a terminal or a browser, to manage their tasks and workers."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from fastapi import APIRouter, FastAPI, Header, HTTPException, Query, Request, Response
from msgspec.structs import replace
from sqlalchemy import Connection
from sse_starlette import EventSourceResponse

from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.remote import PING_SECONDS
from tianshu_tui.protocol.tasks import TaskOp, TaskRequest
from tianshu_tui.server import tokens
from tianshu_tui.server.bodies import json_response, parse_body
from tianshu_tui.server.context import Bearer, Caller, Replica, ThisReplica
from tianshu_tui.server.database import Database
from tianshu_tui.server.notifications import wait_for_wakeup
from tianshu_tui.server.tasks import markdown, queue, records, views, workers
from tianshu_tui.server.tasks.records import AnyRow
from tianshu_tui.server.tokens import Token

POLL_SECONDS = 10


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    sweeping = asyncio.create_task(_sweep(app.state.replica))
    try:
        yield
    finally:
        await cancel_and_wait(sweeping)


async def _sweep(replica: Replica) -> None:
    seconds = replica.settings.server.transcript_days * tokens.DAY
    while True:
        with suppress(HTTPException):
            while await replica.database.run(queue.sweep, time.time() - seconds):
                await asyncio.sleep(0.1)  # Lets SQLite's other writers take the lock.
        await asyncio.sleep(tokens.HOUR)


router = APIRouter(prefix="/api", lifespan=_lifespan)


@router.post("/tasks", status_code=201)
async def add(request: Request, replica: ThisReplica, caller: Caller) -> Response:
    """Queues a task."""
    task_id = await replica.database.run(queue.add, caller.id, parse_body(await request.body(), TaskRequest))
    return json_response(await replica.database.run(views.full_task, caller.id, task_id, replica.clock), 201)


@router.get("/tasks")
async def newest(
    replica: ThisReplica,
    caller: Caller,
    before: str = "",
    limit: Annotated[int, Query(ge=1, le=views.MAX_LISTED)] = 50,
    waiting: bool = False,
) -> Response:
    """The caller's tasks, or only the `waiting` ones, newest first. `before` is the last id on the page before."""
    return json_response(await replica.database.run(views.newest, caller.id, before, limit, replica.clock, waiting))


@router.get("/tasks/{task_id}")
async def show(replica: ThisReplica, caller: Caller, task_id: str, diff: bool = True) -> Response:
    """A task, with its answer and, unless `diff` is false, its diff."""
    task = await replica.database.run(views.full_task, caller.id, task_id, replica.clock)
    return json_response(task if diff else replace(task, diff=""))


@router.delete("/tasks/{task_id}", status_code=204)
async def remove(replica: ThisReplica, caller: Caller, task_id: str) -> None:
    """Deletes a task that has ended, with its transcript and results. Its branch stays."""
    await replica.database.run(queue.remove, caller.id, task_id)


@router.get("/tasks/{task_id}/events")
async def events(
    replica: ThisReplica,
    caller: Caller,
    token: Bearer,
    task_id: str,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{0,9}$")] = "",
    html: bool = False,
) -> Response:
    """The transcript so far and then as it grows, as server-sent events. It stays open across follow-ups."""
    await replica.database.run(records.find, caller.id, task_id)
    stream = _events(replica.database, token, task_id, int(last_event_id or 0), html)
    return EventSourceResponse(stream, ping=PING_SECONDS)


@router.post("/tasks/{task_id}/ops", status_code=204)
async def submit(request: Request, replica: ThisReplica, caller: Caller, task_id: str) -> None:
    """Steers, follows up, interrupts, or answers an approval or a question."""
    op = parse_body(await request.body(), TaskOp, "prompt, approval, answer or interruption")
    await replica.database.run(queue.submit, caller.id, task_id, op)


@router.post("/tasks/{task_id}/push", status_code=204)
async def push(replica: ThisReplica, caller: Caller, task_id: str) -> None:
    """Has the worker commit and push what an ended task has not pushed. No agent runs."""
    await replica.database.run(queue.push, caller.id, task_id)


@router.post("/tasks/{task_id}/cancel", status_code=204)
async def cancel(replica: ThisReplica, caller: Caller, task_id: str) -> None:
    """Ends a task for good. 409 means that its result came first."""
    await replica.database.run(queue.cancel, caller.id, task_id)


@router.post("/tasks/{task_id}/close", status_code=204)
async def close(replica: ThisReplica, caller: Caller, task_id: str) -> None:
    """Lets the worker clear away the worktree of a task that has ended."""
    await replica.database.run(queue.close, caller.id, task_id)


@router.get("/workers")
async def list_workers(replica: ThisReplica, caller: Caller) -> Response:
    """The caller's workers."""
    return json_response(await replica.database.run(workers.summaries, caller.id, replica.clock))


@router.post("/workers/tokens")
async def invite_worker(replica: ThisReplica, caller: Caller) -> Response:
    """A one-time token for `tianshu worker connect`."""
    return json_response({"token": await replica.database.run(workers.invite, caller.id)})


@router.delete("/workers/{worker_id}", status_code=204)
async def remove_worker(replica: ThisReplica, caller: Caller, worker_id: str) -> None:
    """Revokes a worker, and queues its tasks again."""
    await replica.database.run(workers.remove, caller.id, worker_id)


def _frames(rows: list[AnyRow], with_html: bool) -> bytes:
    """The HTML is a field of the frame and not of the event, so that no worker can supply it."""
    frames = []
    for row in rows:
        html = markdown.html_for_event(row.event) if with_html else ""
        frames.append(b"id: %d\n%sdata: %s\n\n" % (row.number, b"html: %s\n" % dumps(html) if html else b"", row.event))
    return b"".join(frames)


async def _events(database: Database, token: Token, task_id: str, seen: int, with_html: bool) -> AsyncIterator[bytes]:
    """Ends when the task is deleted, the sign-in ends or the database fails. The client reconnects to learn which."""

    def read(db: Connection) -> list[AnyRow] | None:
        return views.events_after(db, task_id, seen) if tokens.is_live(db, token) else None

    with database.notifier.listening(records.events_key(task_id)) as wakeup, suppress(HTTPException):
        while (rows := await database.run(read)) is not None:
            if rows:
                seen = rows[-1].number
                yield await asyncio.to_thread(_frames, rows, with_html)
            if len(rows) < views.EVENT_BATCH_SIZE:
                await wait_for_wakeup(wakeup, POLL_SECONDS)
