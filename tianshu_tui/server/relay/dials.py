"""Pending requests for a worker to open a WebSocket ("dial") to the server. Each is stored as a short-lived token."""

from fastapi import HTTPException
from msgspec import convert, to_builtins
from sqlalchemy import Connection, select

from tianshu_tui.protocol.workers import DialRequest
from tianshu_tui.server import tokens
from tianshu_tui.server.notifications import notify
from tianshu_tui.server.schema import tasks
from tianshu_tui.server.tasks import records

DIAL_SECONDS = 15
DIFF_DIAL_SECONDS = 3  # This is short because the page can show the last result instead.
NOT_OPEN = "The task is not open on a worker. Send it a follow-up to open it again."


def request(db: Connection, dial: DialRequest, caller: str) -> None:
    """Asks the task's worker to dial. `caller` is the bridge address of the end that waits for it."""
    task = db.execute(select(tasks.c.account_id, tasks.c.worker_id).filter_by(id=dial.task, is_open=True)).first()
    if not task:
        raise HTTPException(409, NOT_OPEN)
    details = {"dial": to_builtins(dial), "caller": caller}
    tokens.issue(db, "dial", task.account_id, DIAL_SECONDS, secret=dial.id, family=_family(task.worker_id), **details)
    notify(db, records.orders_key(task.account_id))


def pending(db: Connection, worker_id: str, dialled: tuple[str, ...]) -> tuple[DialRequest, ...]:
    asked = (convert(details["dial"], DialRequest) for details in tokens.unspent_details(db, _family(worker_id)))
    return tuple(dial for dial in asked if dial.id not in dialled)


def claim(db: Connection, worker_id: str, dial_id: str) -> str:
    """Returns the caller's address. Each dial can be claimed only once."""
    token = tokens.find(db, "dial", dial_id)
    if not (token and token.family == _family(worker_id) and tokens.spend(db, token)):
        raise HTTPException(404, "Nobody is waiting for this dial.")
    return str(token.details["caller"])


def _family(worker_id: str) -> str:
    return f"dials {worker_id}"
