"""The routes that a worker calls."""

import time

from fastapi import APIRouter, HTTPException, Request, Response

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.workers import PROTOCOL, Enrolment, EventBatch, Heartbeat, HeartbeatResponse, TaskWarning
from tianshu_tui.server.bodies import json_response, parse_body
from tianshu_tui.server.context import Bearer, Caller, ThisReplica
from tianshu_tui.server.notifications import wait_for_wakeup
from tianshu_tui.server.tasks import leases, records, reports, workers

POLLS_PER_LEASE = 3

router = APIRouter(prefix="/api/worker")


class HeartbeatVersion(Value):
    """The one field that a heartbeat has in every version of the protocol."""

    protocol: int


@router.post("/enrol", status_code=204)
async def enrol(request: Request, replica: ThisReplica, token: Bearer) -> None:
    """Spends a one-time token on a worker's own secret. It can be repeated with the same secret."""
    await replica.database.run(workers.enrol, token, parse_body(await request.body(), Enrolment))


@router.post("/heartbeat")
async def heartbeat(request: Request, replica: ThisReplica, caller: Caller, worker: Bearer) -> Response:
    """Renews the leases that it names, and waits up to a third of a lease for orders."""
    database, body = replica.database, await request.body()
    if (protocol := parse_body(body, HeartbeatVersion, "heartbeat").protocol) != PROTOCOL:
        advice = "Run `tianshu update` on the worker." if protocol < PROTOCOL else "Upgrade the server."
        raise HTTPException(426, f"The worker speaks protocol {protocol}, and the server {PROTOCOL}. {advice}")
    beat, no_orders = parse_body(body, Heartbeat), HeartbeatResponse(replica.clock.seconds)
    may_wait = not (beat.is_first or beat.is_leaving)
    deadline = time.monotonic() + replica.clock.seconds / POLLS_PER_LEASE
    with database.notifier.listening(records.orders_key(caller.id)) as wakeup:
        orders: HeartbeatResponse | None
        poll, orders = await database.run(leases.handle_heartbeat, worker.family, beat, replica.clock)
        while orders == no_orders and may_wait and await wait_for_wakeup(wakeup, deadline - time.monotonic()):
            if time.monotonic() > deadline or database.notifier.is_closing or await request.is_disconnected():
                break
            orders = await database.run(leases.recheck_orders, worker.family, poll, beat, replica.clock)
    return json_response(orders or no_orders)


@router.post("/tasks/{task_id}/events", status_code=204)
async def report(request: Request, replica: ThisReplica, caller: Caller, worker: Bearer, task_id: str) -> None:
    """Adds the events that the server lacks. 409 means that the lease is lost."""
    sent = parse_body(await request.body(), EventBatch)
    await replica.database.run(reports.receive, caller.id, worker.family, task_id, sent, replica.clock)


@router.post("/tasks/{task_id}/repository")
async def repository(request: Request, replica: ThisReplica, caller: Caller, worker: Bearer, task_id: str) -> Response:
    """The URL with its login, which a worker keeps only in memory, for a lease that has outlasted a restart."""
    lease = parse_body(await request.body(), EventBatch).lease
    url = await replica.database.run(reports.repository, caller.id, worker.family, task_id, lease)
    return Response(url, media_type="text/plain")


@router.post("/tasks/{task_id}/complaints", status_code=204)
async def complain(request: Request, replica: ThisReplica, caller: Caller, worker: Bearer, task_id: str) -> None:
    """Adds a warning to the transcript of a task that the worker was the last to take."""
    complaint = parse_body(await request.body(), TaskWarning)
    await replica.database.run(reports.add_warning, caller.id, worker.family, task_id, complaint)
