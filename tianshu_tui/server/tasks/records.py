"""Finds, locks and updates task rows, for both the owner's and the worker's side."""

import re
import time
from collections.abc import Sequence
from typing import Any, TypeVar

from fastapi import HTTPException
from msgspec.json import decode
from msgspec.structs import replace
from sqlalchemy import Connection, Row, insert, select, update

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.events import RequestWithdrawn
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tasks import ENDED, TaskEnded, WorkKept
from tianshu_tui.server import tokens
from tianshu_tui.server.database import lock_for_write
from tianshu_tui.server.notifications import notify
from tianshu_tui.server.schema import task_events, tasks

LEASED = ("running", "waiting")
ROW_BYTES = 128  # The overhead counted for each event, so that many small events also fill a transcript.
# This prompt stands for a push. A worker that predates `Lease.only_pushes` gives it to its agent, to the same effect.
PUSH_PROMPT = "Change nothing and run nothing. The work so far is pushed for you."

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


def events_key(task_id: str) -> str:
    return f"events {task_id}"


def orders_key(account_id: int) -> str:
    return f"orders {account_id}"


def find(db: Connection, account_id: int, task_id: str, *, for_update: bool = False) -> AnyRow:
    query = select(tasks).filter_by(id=task_id, account_id=account_id)
    if is_id(task_id) and (task := db.execute(query.with_for_update() if for_update else query).first()):
        return task
    raise HTTPException(404, "There is no such task among yours. It may have been deleted.")


def lock(db: Connection, account_id: int, task_id: str) -> AnyRow:
    lock_for_write(db)
    return find(db, account_id, task_id, for_update=True)


def update_task(db: Connection, task: AnyRow, **values: object) -> AnyRow:
    return db.execute(update(tasks).filter_by(id=task.id).returning(tasks), values).one()


def append(
    db: Connection, task: AnyRow, events: Sequence[bytes], result_of: str | None = None, **values: Any
) -> AnyRow:
    """Adds events to the transcript, and updates the row with `values`. `result_of` is a result's prompt."""
    numbered = enumerate(events, task.events + 1)
    if rows := [{"task_id": task.id, "number": n, "event": event, "prompt": result_of} for n, event in numbered]:
        db.execute(insert(task_events), rows)
        notify(db, events_key(task.id))
    size = task.bytes + sum(len(event) + ROW_BYTES for event in events)
    return update_task(db, task, events=task.events + len(events), bytes=size, **values)


def result(db: Connection, task: AnyRow, number: int | None) -> TaskEnded | None:
    return _stored_event(db, task, number, TaskEnded)


def kept_work(db: Connection, task: AnyRow) -> WorkKept | None:
    return _stored_event(db, task, task.kept, WorkKept)


def _stored_event(db: Connection, task: AnyRow, number: int | None, kind: type[T]) -> T | None:
    event = number and db.scalar(select(task_events.c.event).filter_by(task_id=task.id, number=number))
    return decode(event, type=kind) if event else None


def lease_family(task: AnyRow) -> str:
    return f"lease {task.id}"


def task_of(token: tokens.Token) -> str | None:
    """Returns the id of the task whose lease the token belongs to."""
    return token.family.removeprefix("lease ") if token.kind == "lease" else None


def end(db: Connection, task: AnyRow, ending: TaskEnded, **values: object) -> AnyRow:
    tokens.revoke_family(db, lease_family(task))
    ending = replace(ending, prompts=open_prompts(task))
    values |= {"result": task.events + 1, **({"work": task.events + 1, "kept": None} if ending.commit else {})}
    values |= {"state": ending.state, "ended_at": time.time(), "asked": {}, "ops": ()}
    return append(db, task, [dumps(ending)], task.prompt, **values)


def with_agent_outcome(db: Connection, task: AnyRow, ending: TaskEnded) -> TaskEnded:
    """A push runs no agent, so its result keeps the answer, the failure or the cancellation of the result before it."""
    if task.prompt != PUSH_PROMPT or not (last := result(db, task, task.result)):
        return ending
    agent_error = last.error.removesuffix(last.push_error).strip() if last.state == "failed" else ""
    state = last.state if agent_error or last.state == "cancelled" else ending.state
    error = f"{agent_error}\n{ending.error}".strip()
    return replace(ending, state=state, answer=last.answer, error=error, push_error=ending.error.strip())


def correct_result(db: Connection, task: AnyRow, ending: TaskEnded) -> None:
    """Overwrites the last result, since each prompt has exactly one."""
    ending = replace(ending, prompts=(result(db, task, task.result) or ending).prompts)
    db.execute(update(task_events).filter_by(task_id=task.id, number=task.result).values(event=dumps(ending)))
    update_task(db, task, work=task.result, kept=None)


def enqueue(db: Connection, task: AnyRow, prompt: str) -> None:
    """Queues a finished task again, with a follow-up prompt."""
    update_task(db, task, state="queued", prompt=prompt, attempts=0, queued_at=time.time(), ended_at=None)
    notify(db, orders_key(task.account_id))


def revoke_lease(db: Connection, task: AnyRow, *, counts: bool = True) -> AnyRow:
    """Ends a lease that gave no result. The next attempt starts over, so its prompt includes the steering so far."""
    tokens.revoke_family(db, lease_family(task))
    notify(db, orders_key(task.account_id))
    prompt = join_prompts(task.prompt, *steering_prompts(task))
    attempts = task.attempts if counts else task.attempts - 1
    withdrawn = [dumps(RequestWithdrawn(request_id)) for request_id in task.asked]
    reset: dict[str, Any] = {"asked": {}, "ops": (), "is_open": False, "previews": ()}
    return append(db, task, withdrawn, state="queued", prompt=prompt, attempts=attempts, **reset)


def open_prompts(task: AnyRow) -> tuple[str, ...]:
    """Returns what the owner has typed since the last result."""
    typed = () if task.state in ENDED else (task.prompt, *steering_prompts(task))
    return tuple(prompt for prompt in typed if prompt != PUSH_PROMPT)


def steering_prompts(task: AnyRow, after: int = 0) -> list[str]:
    return [sent.op.text for sent in task.ops if isinstance(sent.op, Prompt) and sent.number > after]


def join_prompts(*prompts: str) -> str:
    """Every result is pushed, so a request to push gives way to any other prompt."""
    return "\n\n".join(prompt for prompt in prompts if prompt != PUSH_PROMPT) or PUSH_PROMPT


def is_id(text: str) -> bool:
    """Whether this is a valid task or worker id. Other text must not reach the database, which rejects some of it."""
    return bool(re.fullmatch(r"[0-9a-f]{12}", text))
