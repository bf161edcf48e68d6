"""An owner's actions on tasks: add, steer, answer, push, cancel, close and remove."""

import re
import secrets
import time

from fastapi import HTTPException
from sqlalchemy import Connection, delete, func, insert, select

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import escape_controls, one_line
from tianshu_tui.protocol.events import Announced, RequestWithdrawn
from tianshu_tui.protocol.ops import Answer, Approve, Prompt
from tianshu_tui.protocol.tasks import ENDED, MAX_PROMPT_CHARACTERS, TaskEnded, TaskOp, TaskRequest
from tianshu_tui.protocol.workers import ForwardedOp
from tianshu_tui.server.database import lock_for_write
from tianshu_tui.server.notifications import notify
from tianshu_tui.server.schema import task_events, tasks
from tianshu_tui.server.tasks import logins, records
from tianshu_tui.server.tasks.records import LEASED, AnyRow, join_prompts, orders_key, update_task

MAX_QUEUED = 1000
MAX_OPS = 100
TITLE_CHARACTERS = 100
SWEEP_BATCH_SIZE = 10

_MAX_CHARACTERS = {"repository": 2000, "base": 250, "model": 200, "prompt": MAX_PROMPT_CHARACTERS}
_REQUEST_TYPES = {Approve: "approval_requested", Answer: "question_asked"}
_REMOVED = Announced("The transcript was removed for its age. The results are kept.")


def add(db: Connection, account_id: int, request: TaskRequest) -> str:
    repo, base, model = request.repo.strip(), request.base.strip(), request.model.strip()
    for name, text in ("repository", repo), ("base", base), ("model", model), ("prompt", request.prompt):
        if len(text) > (limit := _MAX_CHARACTERS[name]):
            raise HTTPException(422, f"The {name} is too long. It can have {limit:,} characters.")
        if name != "prompt" and (text.startswith("-") or not text.isprintable()):
            raise HTTPException(422, f"The {name} cannot start with a hyphen, or hold a control character.")
    if not repo or re.match(r"[\w+.-]+::", repo):
        raise HTTPException(422, "Give the repository as an https, ssh, git or file URL.")
    _require_text(request.prompt)
    _require_room(db, account_id)
    now, task_id = time.time(), secrets.token_hex(6)
    title = escape_controls(one_line(request.prompt))[:TITLE_CHARACTERS]
    row = {"repo": logins.encrypt_url(repo), "base": base, "model": model, "agent": request.agent}
    row |= {"prompt": request.prompt, "id": task_id, "title": title, "state": "queued"}
    db.execute(insert(tasks), {**row, "account_id": account_id, "created_at": now, "queued_at": now})
    notify(db, orders_key(account_id))
    return task_id


def submit(db: Connection, account_id: int, task_id: str, op: TaskOp) -> None:
    task = records.lock(db, account_id, task_id)
    if task.state == "cancelled":
        raise HTTPException(409, "The task was cancelled. Add a new one.")
    if isinstance(op, Prompt):
        _prompt(db, task, op)
    elif isinstance(op, Approve | Answer):
        _answer(db, task, op)
    elif task.state in LEASED:
        _forward(db, task, op)


def push(db: Connection, account_id: int, task_id: str) -> None:
    """Queues the task for a lease in which its worker only commits and pushes. A repeat changes nothing."""
    if (task := records.lock(db, account_id, task_id)).state not in ENDED and task.prompt == records.PUSH_PROMPT:
        return
    task = _lock_ended(db, account_id, task_id)
    work = records.result(db, task, task.work)
    if not (task.is_open or task.kept or (work and not work.pushed)):
        raise HTTPException(409, "The task has nothing left to push.")
    _require_room(db, account_id)
    records.enqueue(db, task, records.PUSH_PROMPT)


def cancel(db: Connection, account_id: int, task_id: str) -> None:
    task = records.lock(db, account_id, task_id)
    if task.state not in ENDED:
        _close(db, records.end(db, task, TaskEnded("cancelled")))
    elif task.state != "cancelled":
        raise HTTPException(409, f"The task has already ended: it is {task.state}.")


def close(db: Connection, account_id: int, task_id: str) -> None:
    _close(db, _lock_ended(db, account_id, task_id))


def remove(db: Connection, account_id: int, task_id: str) -> None:
    db.execute(delete(tasks).filter_by(id=_lock_ended(db, account_id, task_id).id))
    notify(db, orders_key(account_id))
    notify(db, records.events_key(task_id))


def sweep(db: Connection, ended_before: float) -> bool:
    """Removes a batch of old transcripts, keeping their results. Returns False once none is left."""
    lock_for_write(db)
    oldest = select(tasks).where(tasks.c.ended_at < ended_before).limit(SWEEP_BATCH_SIZE)
    for task in (old := db.execute(oldest.with_for_update(skip_locked=True)).all()):
        if db.execute(delete(task_events).filter_by(task_id=task.id, prompt=None)).rowcount:
            task = records.append(db, task, [dumps(_REMOVED)])
        update_task(db, task, ended_at=None, bytes=0, is_cut=False, kept=None)
    return bool(old)


def _prompt(db: Connection, task: AnyRow, op: Prompt) -> None:
    _require_text(op.text)
    combined = op.text if task.state in ENDED else join_prompts(task.prompt, *records.steering_prompts(task), op.text)
    if len(combined) > MAX_PROMPT_CHARACTERS:
        raise HTTPException(413, f"Prompts for one result hold up to {MAX_PROMPT_CHARACTERS:,} characters. Send less.")
    if task.state in LEASED:
        _forward(db, task, Prompt(op.text, op.queued, verbatim_from=0))
    elif task.state in ENDED:
        _require_room(db, task.account_id)
        records.enqueue(db, task, combined)
    else:
        update_task(db, task, prompt=combined)
        notify(db, orders_key(task.account_id))  # A worker may have skipped it while it was locked.


def _answer(db: Connection, task: AnyRow, op: Approve | Answer) -> None:
    asked = dict(task.asked)
    if asked.pop(op.request_id, None) != _REQUEST_TYPES[type(op)]:
        raise HTTPException(409, "That request has been answered, or no longer needs an answer.")
    withdrawn = dumps(RequestWithdrawn(op.request_id))
    _forward(db, records.append(db, task, [withdrawn], asked=asked, state="waiting" if asked else "running"), op)


def _forward(db: Connection, task: AnyRow, op: TaskOp) -> None:
    if len(task.ops) >= MAX_OPS and not isinstance(op, Approve | Answer):
        raise HTTPException(409, f"The task has {MAX_OPS} messages already. Wait for its result, or cancel it.")
    update_task(db, task, last_op=task.last_op + 1, ops=(*task.ops, ForwardedOp(task.id, task.last_op + 1, op)))
    notify(db, orders_key(task.account_id))


def _close(db: Connection, task: AnyRow) -> None:
    update_task(db, task, is_closed=True, is_open=False, previews=())
    notify(db, orders_key(task.account_id))


def _lock_ended(db: Connection, account_id: int, task_id: str) -> AnyRow:
    if (task := records.lock(db, account_id, task_id)).state not in ENDED:
        raise HTTPException(409, f"The task is {task.state}. Wait for its result, or cancel it.")
    return task


def _require_text(prompt: str) -> None:
    if not prompt.strip():
        raise HTTPException(422, "The prompt is empty. Say what is to be done.")


def _require_room(db: Connection, account_id: int) -> None:
    queued = select(func.count()).select_from(tasks).filter_by(account_id=account_id, state="queued")
    if db.execute(queued).scalar_one() >= MAX_QUEUED:
        raise HTTPException(409, f"You have {MAX_QUEUED:,} tasks queued. Wait for a worker, or cancel some.")
