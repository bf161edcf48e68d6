"""Handles a worker's heartbeat: renews the leases that it holds, and works out its orders.

Orders are never queued. They are computed from the heartbeat and the task rows, so a lost response loses nothing.
"""

from msgspec.json import decode
from sqlalchemy import Connection, func, or_, select

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tasks import TaskBegan, TaskEnded, TaskRequest
from tianshu_tui.protocol.workers import MAX_TASKS, Heartbeat, HeartbeatResponse, HeldTask, Lease
from tianshu_tui.server import tokens
from tianshu_tui.server.notifications import notify
from tianshu_tui.server.relay import dials
from tianshu_tui.server.schema import task_events, tasks
from tianshu_tui.server.schema import workers as worker_rows
from tianshu_tui.server.tasks import logins, records, workers
from tianshu_tui.server.tasks.lease_clock import LeaseClock
from tianshu_tui.server.tasks.records import LEASED, AnyRow, update_task
from tianshu_tui.server.tasks.views import branch_of

MAX_ATTEMPTS = 6
# A task that lost this many workers may be crashing them. A worker gets only one such, so it cannot fail another.
SUSPECT_ATTEMPTS = 2
EARLIER_RESULTS = 20

_GAVE_UP = f"The task was begun {MAX_ATTEMPTS} times, and its worker was lost each time. The worker's log may say why."


def handle_heartbeat(
    db: Connection, worker_id: str, beat: Heartbeat, clock: LeaseClock
) -> tuple[int, HeartbeatResponse]:
    """Returns the poll number, which `recheck_orders` takes, and the orders."""
    worker = workers.record_heartbeat(db, worker_id, beat, clock)
    holdings = {holding.task: holding for holding in beat.holdings}
    held = [
        _sync_task(db, worker, task, holdings.get(task.id), clock, beat.is_leaving)
        for task in _lock_held(db, worker, beat)
    ]
    return worker.poll, _orders(db, worker, beat, held, clock)


def recheck_orders(
    db: Connection, worker_id: str, poll: int, beat: Heartbeat, clock: LeaseClock
) -> HeartbeatResponse | None:
    """Returns None if the worker has sent a newer heartbeat."""
    worker = workers.lock(db, worker_id)
    return _orders(db, worker, beat, _lock_held(db, worker, beat), clock) if worker.poll == poll else None


def _lock_held(db: Connection, worker: AnyRow, beat: Heartbeat) -> list[AnyRow]:
    """Locks only this worker's tasks, so that two workers cannot deadlock."""
    ids = [holding.task for holding in beat.holdings if records.is_id(holding.task)]
    ids += db.scalars(select(tasks.c.id).filter_by(worker_id=worker.id, is_open=True))
    # The coalesce makes the database use the index on ids, instead of scanning every task that the worker ever had.
    held = select(tasks).where(tasks.c.id.in_(ids), func.coalesce(tasks.c.worker_id, "") == worker.id)
    return list(db.execute(held.with_for_update()))


def _sync_task(
    db: Connection, worker: AnyRow, task: AnyRow, holding: HeldTask | None, clock: LeaseClock, is_leaving: bool
) -> AnyRow:
    instance = worker.instances[0]
    if task.state not in LEASED:
        is_open = bool(holding and not (task.is_closed or is_leaving) and task.settled == task.lease)
        previews = holding.previews if holding and is_open else ()
        is_same = (is_open, previews) == (task.is_open, task.previews)
        return task if is_same else update_task(db, task, is_open=is_open, previews=previews)
    if holding and holding.lease == task.lease:
        ops = tuple(sent for sent in task.ops if sent.number > holding.ops_seen or isinstance(sent.op, Prompt))
        renewal = {"lease_until": clock.from_now(), "is_taken": True, "instance": instance}
        return update_task(db, task, ops=ops, previews=holding.previews, **renewal)
    is_still_held = task.instance == instance and not is_leaving
    return task if is_still_held else records.revoke_lease(db, task, counts=not is_leaving)


def _orders(
    db: Connection, worker: AnyRow, beat: Heartbeat, held: list[AnyRow], clock: LeaseClock
) -> HeartbeatResponse:
    known = {task.id: task for task in held}
    ops, lost, closed = [], [], []
    for holding in beat.holdings:
        task = known.get(holding.task)
        if not holding.lease:
            if not task or task.is_closed:
                closed.append(holding.task)
        elif task and task.state in LEASED and task.lease == holding.lease:
            ops += [sent for sent in task.ops if sent.number > holding.ops_seen]
        elif not (task and task.settled == holding.lease):
            lost.append(holding.task)
    # A worker has at most one lease on a task, so an order that names the task is unambiguous.
    busy = [holding.task for holding in beat.holdings if holding.lease and records.is_id(holding.task)]
    room = max(0, min(beat.room, MAX_TASKS))
    unsent = (task for task in held if task.state in LEASED and not task.is_taken and task.lease_until >= clock.cutoff)
    granted = [task for task in unsent if task.id not in busy][:room]
    has_suspect = any(task.state in LEASED and task.attempts > SUSPECT_ATTEMPTS for task in held)
    granted += _claim(db, worker, room - len(granted), [*busy, *(task.id for task in granted)], clock, has_suspect)
    leases = tuple(_build_lease(db, task) for task in granted)
    closed = [task_id for task_id in closed if all(task.id != task_id for task in granted)]
    to_dial = dials.pending(db, worker.id, beat.dialled)
    return HeartbeatResponse(clock.seconds, leases, tuple(ops), tuple(lost), tuple(closed), to_dial)


def _claim(
    db: Connection, worker: AnyRow, room: int, skip: list[str], clock: LeaseClock, has_suspect: bool
) -> list[AnyRow]:
    if not room:
        return []
    agents, cutoff = ["tianshu", *(offer.agent for offer in worker.agents)], clock.cutoff
    suitable = select(tasks).filter_by(account_id=worker.account_id).where(tasks.c.agent.in_(agents))
    oldest = suitable.where(tasks.c.id.not_in(skip)).order_by(tasks.c.queued_at).limit(room)
    oldest = oldest.with_for_update(skip_locked=True, of=tasks)
    for task in db.execute(oldest.where(tasks.c.state.in_(LEASED), tasks.c.lease_until < cutoff)).all():
        records.revoke_lease(db, task, counts=task.is_taken)  # A lease that never arrived is not an attempt.
    # A task is left to the worker that has its worktree or its kept work, for as long as that worker is alive.
    last_worker = select(worker_rows.c.id).where(worker_rows.c.id == tasks.c.worker_id)
    live_other = last_worker.where(worker_rows.c.id != worker.id, worker_rows.c.seen_at >= cutoff - clock.seconds)
    queued = oldest.where(
        tasks.c.state == "queued", or_(~tasks.c.is_open & tasks.c.kept.is_(None), ~live_other.exists())
    )
    granted = []
    for task in db.execute(queued.where(tasks.c.attempts < SUSPECT_ATTEMPTS) if has_suspect else queued).all():
        if task.attempts >= MAX_ATTEMPTS:
            records.end(db, task, records.with_agent_outcome(db, task, TaskEnded("failed", error=_GAVE_UP)))
            notify(db, records.orders_key(worker.account_id))  # The worker still has room for the next task.
        elif task.attempts < SUSPECT_ATTEMPTS or not has_suspect:
            has_suspect |= task.attempts >= SUSPECT_ATTEMPTS
            granted.append(_grant(db, worker, task, clock))
        else:
            notify(db, records.orders_key(worker.account_id))  # Another worker may have skipped it while it was locked.
    return granted


def _grant(db: Connection, worker: AnyRow, task: AnyRow, clock: LeaseClock) -> AnyRow:
    attempt = task.attempts + 1
    holder = {"worker_id": worker.id, "worker_name": worker.name, "instance": worker.instances[0]}
    lease = {"lease": task.lease + 1, "lease_until": clock.from_now(), "is_taken": False, "heard": 0}
    state = {"state": "running", "attempts": attempt, "is_open": True, "is_closed": False}
    return records.append(db, task, [dumps(TaskBegan(worker.name, attempt))], **holder, **lease, **state)


def _build_lease(db: Connection, task: AnyRow) -> Lease:
    """Only a token's digest is stored, so a lease that is sent again gets a new token."""
    token = tokens.issue(db, "lease", task.account_id, None, family=records.lease_family(task))
    request = TaskRequest(logins.decrypt_url(task.repo), task.prompt, task.base, task.agent, task.model)
    work = records.result(db, task, task.work) or TaskEnded("done")
    kept = records.kept_work(db, task)
    return Lease(
        task=task.id,
        number=task.lease,
        request=request,
        branch=branch_of(task.id),
        token=token,
        base=kept.base if kept else work.base,
        commit=work.commit,
        earlier=_earlier_results(db, task),
        ops_seen=task.last_op - len(task.ops),
        is_contested=task.settled != task.lease - 1,
        kept=kept.commit if kept else "",
        only_pushes=task.prompt == records.PUSH_PROMPT,
    )


def _earlier_results(db: Connection, task: AnyRow) -> tuple[tuple[str, str], ...]:
    if not task.result:
        return ()
    results = select(task_events).filter_by(task_id=task.id).where(task_events.c.prompt.is_not(None))
    latest = db.execute(results.order_by(task_events.c.number.desc()).limit(EARLIER_RESULTS)).all()
    asked = (row for row in reversed(latest) if row.prompt != records.PUSH_PROMPT)
    return tuple((row.prompt, decode(row.event, type=TaskEnded).answer) for row in asked)
