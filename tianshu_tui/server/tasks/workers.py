"""Enrols workers, records their heartbeats, and lists and removes them."""

import secrets
import time

from fastapi import HTTPException
from sqlalchemy import Connection, delete, func, insert, select, update

from tianshu_tui.base.text import escape_controls
from tianshu_tui.protocol.workers import Enrolment, Heartbeat, WorkerSummary
from tianshu_tui.server import tokens
from tianshu_tui.server.database import lock_for_write
from tianshu_tui.server.notifications import notify
from tianshu_tui.server.schema import tasks, workers
from tianshu_tui.server.tasks import records
from tianshu_tui.server.tasks.lease_clock import LeaseClock
from tianshu_tui.server.tasks.records import LEASED, AnyRow
from tianshu_tui.server.tokens import Token

TOKEN_DAYS = 7
INSTANCES_REMEMBERED = 8


def invite(db: Connection, account_id: int) -> str:
    return tokens.issue(db, "enrolment", account_id, TOKEN_DAYS * tokens.DAY)


def enrol(db: Connection, token: Token, enrolment: Enrolment) -> None:
    is_unused = tokens.spend(db, token)
    if known := tokens.find(db, "worker", enrolment.secret):
        if known.account_id != token.account_id:
            raise HTTPException(409, "This worker belongs to another user. Remove it there, or use another home.")
    elif is_unused:
        worker_id = secrets.token_hex(6)
        tokens.issue(db, "worker", token.account_id, None, secret=enrolment.secret, family=worker_id)
        tokens.move_to_family(db, token, worker_id)  # The worker enrols again at each start.
        row = {"id": worker_id, "account_id": token.account_id, "name": escape_controls(enrolment.name)}
        db.execute(insert(workers).values(**row, version="", agents=(), instances=(), poll=0, seen_at=0))
    else:
        raise HTTPException(401, "The worker token has been used. Each works once, so get a new one.")


def lock(db: Connection, worker_id: str) -> AnyRow:
    lock_for_write(db)
    if worker := db.execute(select(workers).filter_by(id=worker_id).with_for_update()).first():
        return worker
    raise HTTPException(401, "The server has revoked this worker. Connect it again, with a new token.")


def record_heartbeat(db: Connection, worker_id: str, beat: Heartbeat, clock: LeaseClock) -> AnyRow:
    """A new process takes over at once, as after a crash. A replaced one is refused while the worker is online."""
    worker, instance = lock(db, worker_id), escape_controls(beat.instance)
    if instance in worker.instances[1:] and clock.is_online(worker.seen_at):
        advice = "Stop one of them, or give each its own TIANSHU_HOME and token."
        raise HTTPException(409, f"Another process has connected as this worker. {advice}")
    instances = tuple(dict.fromkeys((instance, *worker.instances)))[:INSTANCES_REMEMBERED]
    reported = {"name": escape_controls(beat.name), "version": escape_controls(beat.version), "agents": beat.agents}
    query = update(workers).filter_by(id=worker_id).returning(workers)
    seen_at = time.time() - (clock.seconds if beat.is_leaving else 0)  # A leaving worker is offline at once.
    return db.execute(query, {**reported, "instances": instances, "poll": worker.poll + 1, "seen_at": seen_at}).one()


def summaries(db: Connection, account_id: int, clock: LeaseClock) -> list[WorkerSummary]:
    leased = select(tasks.c.worker_id, func.count()).filter_by(account_id=account_id).where(tasks.c.state.in_(LEASED))
    live = leased.where(tasks.c.lease_until >= clock.cutoff).group_by(tasks.c.worker_id)
    running = {row[0]: row[1] for row in db.execute(live)}
    return [
        WorkerSummary(
            row.id, row.name, row.version, clock.is_online(row.seen_at), row.seen_at, running.get(row.id, 0), row.agents
        )
        for row in db.execute(select(workers).filter_by(account_id=account_id).order_by(workers.c.name, workers.c.id))
    ]


def remove(db: Connection, account_id: int, worker_id: str) -> None:
    """Revokes the worker, and queues its tasks again."""
    removal = delete(workers).filter_by(id=worker_id, account_id=account_id)
    if not (records.is_id(worker_id) and db.execute(removal).rowcount):
        raise HTTPException(404, "There is no such worker.")
    tokens.revoke_family(db, worker_id)
    for task in db.execute(select(tasks).filter_by(worker_id=worker_id, is_open=True).with_for_update()).all():
        if task.state in LEASED:
            records.revoke_lease(db, task, counts=False)
        else:
            records.update_task(db, task, is_open=False, previews=())
    notify(db, records.orders_key(account_id))


def remove_all(db: Connection, account_id: int) -> None:
    for worker_id in db.scalars(select(workers.c.id).filter_by(account_id=account_id)).all():
        remove(db, account_id, worker_id)
