"""The routes that a worker calls."""

import time

from fastapi import APIRouter, HTTPException, Request, Response

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.workers import PROTOCOL, Complaint, Enrolment, Heartbeat, Orders, Report
from tianshu_tui.server.bells import rung
from tianshu_tui.server.bodies import as_json, parsed
from tianshu_tui.server.context import Bearer, Caller, Here
from tianshu_tui.server.tasks import leases, records, reports, workers

POLLS_PER_LEASE = 3

router = APIRouter(prefix="/api/worker")


class Greeting(Value):
    """What every protocol's heartbeat has."""

    protocol: int


@router.post("/enrol", status_code=204)
async def enrol(request: Request, replica: Here, token: Bearer) -> None:
    """Spends a one-time token on a worker's own secret. It can be repeated with the same secret."""
    await replica.database.run(workers.enrol, token, parsed(await request.body(), Enrolment))


@router.post("/heartbeat")
async def heartbeat(request: Request, replica: Here, caller: Caller, worker: Bearer) -> Response:
    """Renews the leases that it names, and waits up to a third of a lease for orders."""
    database, body = replica.database, await request.body()
    if (protocol := parsed(body, Greeting, "heartbeat").protocol) != PROTOCOL:
        advice = "Run `tianshu update` on the worker." if protocol < PROTOCOL else "Upgrade the server."
        raise HTTPException(426, f"The worker speaks protocol {protocol}, and the server {PROTOCOL}. {advice}")
    beat, nothing = parsed(body, Heartbeat), Orders(replica.term.seconds)
    may_wait = not (beat.is_first or beat.is_leaving)
    deadline = time.monotonic() + replica.term.seconds / POLLS_PER_LEASE
    with database.bells.listening(records.orders_key(caller.id)) as bell:
        orders: Orders | None
        poll, orders = await database.run(leases.hear, worker.family, beat, replica.term)
        while orders == nothing and may_wait and await rung(bell, deadline - time.monotonic()):
            if time.monotonic() > deadline or database.bells.is_closing or await request.is_disconnected():
                break
            orders = await database.run(leases.look_again, worker.family, poll, beat, replica.term)
    return as_json(orders or nothing)


@router.post("/tasks/{task_id}/events", status_code=204)
async def report(request: Request, replica: Here, caller: Caller, worker: Bearer, task_id: str) -> None:
    """Adds the events that the server lacks. 409 means that the lease is lost."""
    sent = parsed(await request.body(), Report)
    await replica.database.run(reports.receive, caller.id, worker.family, task_id, sent, replica.term)


@router.post("/tasks/{task_id}/repository")
async def repository(request: Request, replica: Here, caller: Caller, worker: Bearer, task_id: str) -> Response:
    """The URL with its login, which a worker keeps only in memory, for a lease that has outlasted a restart."""
    lease = parsed(await request.body(), Report).lease
    url = await replica.database.run(reports.repository, caller.id, worker.family, task_id, lease)
    return Response(url, media_type="text/plain")


@router.post("/tasks/{task_id}/complaints", status_code=204)
async def complain(request: Request, replica: Here, caller: Caller, worker: Bearer, task_id: str) -> None:
    """Adds a warning to the transcript of a task that the worker was the last to take."""
    complaint = parsed(await request.body(), Complaint)
    await replica.database.run(reports.complain, caller.id, worker.family, task_id, complaint)
