"""A task's row, and the changes that its owner, its worker and the passing of time have in common."""

import re
import time
from collections.abc import Sequence
from typing import Any

from fastapi import HTTPException
from msgspec.json import decode
from sqlalchemy import Connection, Executable, Row, bindparam, insert, select, update

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.events import RequestWithdrawn
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.server import tokens
from tianshu_tui.server.bells import ring
from tianshu_tui.server.database import take_turn
from tianshu_tui.server.schema import task_events, tasks

LEASED = ("running", "waiting")
ROW_BYTES = 128  # What an event costs beside itself, so that many small ones fill a transcript too.

Record = Row[*tuple[Any, ...]]

_ONE = select(tasks).where(tasks.c.id == bindparam("task"), tasks.c.account_id == bindparam("owner"))
_LOCKED = _ONE.with_for_update()
_CHANGE = update(tasks).where(tasks.c.id == bindparam("task")).returning(tasks)


def events_key(task_id: str) -> str:
    return f"events {task_id}"


def orders_key(account_id: int) -> str:
    return f"orders {account_id}"


def find(db: Connection, account_id: int, task_id: str) -> Record:
    return _one(db, _ONE, account_id, task_id)


def lock(db: Connection, account_id: int, task_id: str) -> Record:
    take_turn(db)
    return _one(db, _LOCKED, account_id, task_id)


def change(db: Connection, task: Record, **values: object) -> Record:
    return db.execute(_CHANGE, {"task": task.id, **values}).one()


def append(db: Connection, task: Record, events: Sequence[bytes], beside: str | None = None, **values: Any) -> Record:
    """Adds to the transcript, and changes the row. A result is kept `beside` its prompt."""
    numbered = enumerate(events, task.events + 1)
    if rows := [{"task_id": task.id, "number": at, "event": event, "prompt": beside} for at, event in numbered]:
        db.execute(insert(task_events), rows)
        ring(db, events_key(task.id))
    size = task.bytes + sum(len(event) + ROW_BYTES for event in events)
    return change(db, task, events=task.events + len(events), bytes=size, **values)


def result(db: Connection, task: Record, number: int | None) -> TaskEnded | None:
    if number is None:
        return None
    event = db.scalar(select(task_events.c.event).filter_by(task_id=task.id, number=number))
    return decode(event, type=TaskEnded) if event else None


def lease_family(task: Record) -> str:
    return f"lease {task.id}"


def end(db: Connection, task: Record, ending: TaskEnded, **values: object) -> Record:
    tokens.end_family(db, lease_family(task))
    values |= {"result": task.events + 1, "work": task.events + 1 if ending.commit else task.work}
    values |= {"state": ending.state, "ended_at": time.time(), "asked": {}, "ops": ()}
    return append(db, task, [dumps(ending)], task.prompt, **values)


def correct_result(db: Connection, task: Record, ending: TaskEnded) -> None:
    """In place, since a prompt has one result."""
    db.execute(update(task_events).filter_by(task_id=task.id, number=task.result).values(event=dumps(ending)))
    change(db, task, work=task.result)


def enqueue(db: Connection, task: Record, prompt: str) -> None:
    """For a task that has its result."""
    change(db, task, state="queued", prompt=prompt, attempts=0, queued_at=time.time(), ended_at=None)
    ring(db, orders_key(task.account_id))


def take_back(db: Connection, task: Record, *, counts: bool = True) -> Record:
    """Ends a lease that gave no result. The next attempt starts afresh, so it is told all that steered this one."""
    tokens.end_family(db, lease_family(task))
    ring(db, orders_key(task.account_id))
    prompt = joined(task.prompt, *steering(task))
    attempts = task.attempts if counts else task.attempts - 1
    withdrawn = [dumps(RequestWithdrawn(request_id)) for request_id in task.asked]
    afresh: dict[str, Any] = {"asked": {}, "ops": (), "is_open": False, "previews": ()}
    return append(db, task, withdrawn, state="queued", prompt=prompt, attempts=attempts, **afresh)


def steering(task: Record, after: int = 0) -> list[str]:
    return [sent.op.text for sent in task.ops if isinstance(sent.op, Prompt) and sent.number > after]


def joined(*prompts: str) -> str:
    return "\n\n".join(prompts)


def is_id(text: str) -> bool:
    """Of a task or a worker. Other text is kept from the database, which fails on some characters."""
    return bool(re.fullmatch(r"[0-9a-f]{12}", text))


def _one(db: Connection, query: Executable, account_id: int, task_id: str) -> Record:
    if is_id(task_id) and (task := db.execute(query, {"task": task_id, "owner": account_id}).first()):
        return task
    raise HTTPException(404, "There is no such task. `tianshu task list` shows yours.")
