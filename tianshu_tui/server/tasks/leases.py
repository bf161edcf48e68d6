"""Heartbeats: what a worker says that it holds, and what it is told to do.

Orders are never queued. They are the difference between the heartbeat and the tasks, so a lost answer loses nothing.
"""

from msgspec.json import decode
from sqlalchemy import Connection, bindparam, func, or_, select

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tasks import TaskBegan, TaskEnded, TaskRequest
from tianshu_tui.protocol.workers import MAX_TASKS, Heartbeat, Holding, Lease, Orders
from tianshu_tui.server import tokens
from tianshu_tui.server.bells import ring
from tianshu_tui.server.relay import dials
from tianshu_tui.server.schema import task_events, tasks
from tianshu_tui.server.schema import workers as worker_rows
from tianshu_tui.server.tasks import logins, records, workers
from tianshu_tui.server.tasks.records import LEASED, Record, change
from tianshu_tui.server.tasks.term import Term
from tianshu_tui.server.tasks.views import branch_of

MAX_ATTEMPTS = 6
# A task that has lost this many workers may be what kills them. No worker gets two such, so it dooms no other.
SUSPECT_ATTEMPTS = 2
EARLIER_RESULTS = 20

_GAVE_UP = f"The task was begun {MAX_ATTEMPTS} times, and its worker was lost each time. See `tianshu worker logs`."

_NAMED = tasks.c.id.in_(bindparam("named", expanding=True))
_OPEN = select(tasks.c.id).filter_by(worker_id=bindparam("worker"), is_open=True)
# Wrapped, so that the database goes by the ids, and not through every task that the worker ever had.
_HELD = select(tasks).where(_NAMED, func.coalesce(tasks.c.worker_id, "") == bindparam("worker")).with_for_update()
_ELSEWHERE = select(worker_rows.c.id).where(
    worker_rows.c.id == tasks.c.worker_id,
    worker_rows.c.id != bindparam("worker"),
    worker_rows.c.seen_at >= bindparam("seen_since"),
)
_OLDEST = (
    select(tasks)
    .where(tasks.c.account_id == bindparam("owner"), tasks.c.agent.in_(bindparam("agents", expanding=True)), ~_NAMED)
    .order_by(tasks.c.queued_at)
    .limit(bindparam("room"))
    .with_for_update(skip_locked=True, of=tasks)
)
_RUN_OUT = _OLDEST.where(tasks.c.state.in_(LEASED), tasks.c.lease_until < bindparam("cutoff"))
_QUEUED = _OLDEST.where(tasks.c.state == "queued", or_(~tasks.c.is_open, ~_ELSEWHERE.exists()))
_UNSUSPECTED = _QUEUED.where(tasks.c.attempts < SUSPECT_ATTEMPTS)


def hear(db: Connection, worker_id: str, beat: Heartbeat, term: Term) -> tuple[int, Orders]:
    """Gives the number of the poll, by which `look_again` goes on."""
    worker = workers.greet(db, worker_id, beat, term)
    holdings = {holding.task: holding for holding in beat.holdings}
    held = [_note(db, worker, task, holdings.get(task.id), term, beat.is_leaving) for task in _held(db, worker, beat)]
    return worker.poll, _orders(db, worker, beat, held, term)


def look_again(db: Connection, worker_id: str, poll: int, beat: Heartbeat, term: Term) -> Orders | None:
    """None if the worker has sent another heartbeat since."""
    worker = workers.lock(db, worker_id)
    return _orders(db, worker, beat, _held(db, worker, beat), term) if worker.poll == poll else None


def _held(db: Connection, worker: Record, beat: Heartbeat) -> list[Record]:
    """Its own tasks only, so that no two workers wait for each other's."""
    named = [holding.task for holding in beat.holdings if records.is_id(holding.task)]
    named += db.scalars(_OPEN, {"worker": worker.id})
    return list(db.execute(_HELD, {"named": named, "worker": worker.id}))


def _note(
    db: Connection, worker: Record, task: Record, holding: Holding | None, term: Term, is_leaving: bool
) -> Record:
    instance = worker.instances[0]
    if task.state not in LEASED:
        is_open = bool(holding and not (task.is_closed or is_leaving) and task.settled == task.lease)
        previews = holding.previews if holding and is_open else ()
        is_same = (is_open, previews) == (task.is_open, task.previews)
        return task if is_same else change(db, task, is_open=is_open, previews=previews)
    if holding and holding.lease == task.lease:
        ops = tuple(sent for sent in task.ops if sent.number > holding.ops_seen or isinstance(sent.op, Prompt))
        renewal = {"lease_until": term.from_now(), "is_taken": True, "instance": instance}
        return change(db, task, ops=ops, previews=holding.previews, **renewal)
    return task if task.instance == instance and not is_leaving else records.take_back(db, task, counts=not is_leaving)


def _orders(db: Connection, worker: Record, beat: Heartbeat, held: list[Record], term: Term) -> Orders:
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
    # A worker has at most one lease on a task, so that an order about the task can mean only that one.
    busy = [holding.task for holding in beat.holdings if holding.lease and records.is_id(holding.task)]
    room = max(0, min(beat.room, MAX_TASKS))
    astray = (task for task in held if task.state in LEASED and not task.is_taken and task.lease_until >= term.cutoff)
    granted = [task for task in astray if task.id not in busy][:room]
    has_suspect = any(task.state in LEASED and task.attempts > SUSPECT_ATTEMPTS for task in held)
    granted += _claim(db, worker, room - len(granted), [*busy, *(task.id for task in granted)], term, has_suspect)
    leases = tuple(_lease(db, task) for task in granted)
    closed = [task_id for task_id in closed if all(task.id != task_id for task in granted)]
    return Orders(term.seconds, leases, tuple(ops), tuple(lost), tuple(closed), dials.due(db, worker.id, beat.dialled))


def _claim(db: Connection, worker: Record, room: int, but: list[str], term: Term, has_suspect: bool) -> list[Record]:
    if not room:
        return []
    wanted = {"owner": worker.account_id, "worker": worker.id, "room": room, "named": but}
    wanted |= {"agents": ["tianshu", *(offer.agent for offer in worker.agents)]}
    wanted |= {"cutoff": term.cutoff, "seen_since": term.cutoff - term.seconds}
    for task in db.execute(_RUN_OUT, wanted).all():
        records.take_back(db, task, counts=task.is_taken)  # Else it went to the last poll of a worker that was gone.
    granted = []
    for task in db.execute(_UNSUSPECTED if has_suspect else _QUEUED, wanted).all():
        if task.attempts >= MAX_ATTEMPTS:
            records.end(db, task, TaskEnded("failed", error=_GAVE_UP))
            ring(db, records.orders_key(worker.account_id))  # The room is still there for the next task.
        elif task.attempts < SUSPECT_ATTEMPTS or not has_suspect:
            has_suspect |= task.attempts >= SUSPECT_ATTEMPTS
            granted.append(_grant(db, worker, task, term))
        else:
            ring(db, records.orders_key(worker.account_id))  # Another worker may have skipped it while it was locked.
    return granted


def _grant(db: Connection, worker: Record, task: Record, term: Term) -> Record:
    attempt = task.attempts + 1
    holder = {"worker_id": worker.id, "worker_name": worker.name, "instance": worker.instances[0]}
    lease = {"lease": task.lease + 1, "lease_until": term.from_now(), "is_taken": False, "heard": 0}
    state = {"state": "running", "attempts": attempt, "is_open": True, "is_closed": False}
    return records.append(db, task, [dumps(TaskBegan(worker.name, attempt))], **holder, **lease, **state)


def _lease(db: Connection, task: Record) -> Lease:
    """Only a token's digest is kept, so a lease that is sent again has a second one."""
    token = tokens.issue(db, "lease", task.account_id, None, family=records.lease_family(task))
    request = TaskRequest(logins.opened(task.repo), task.prompt, task.base, task.agent, task.model)
    work = records.result(db, task, task.work) or TaskEnded("done")
    return Lease(
        task=task.id,
        number=task.lease,
        request=request,
        branch=branch_of(task),
        token=token,
        base=work.base,
        commit=work.commit,
        earlier=_earlier(db, task),
        ops_seen=task.last_op - len(task.ops),
        is_contested=task.settled != task.lease - 1,
    )


def _earlier(db: Connection, task: Record) -> tuple[tuple[str, str], ...]:
    if not task.result:
        return ()
    results = select(task_events).filter_by(task_id=task.id).where(task_events.c.prompt.is_not(None))
    latest = db.execute(results.order_by(task_events.c.number.desc()).limit(EARLIER_RESULTS)).all()
    return tuple((row.prompt, decode(row.event, type=TaskEnded).answer) for row in reversed(latest))
