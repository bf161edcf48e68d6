"""Stores the events that a worker reports: each once, in order, and only from the current lease."""

from typing import Any

from fastapi import HTTPException
from msgspec.structs import replace
from sqlalchemy import Connection

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.money import money
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.tasks import ENDED, TaskEnded
from tianshu_tui.protocol.workers import EventBatch, TaskWarning
from tianshu_tui.server import ledger
from tianshu_tui.server.bodies import parse_body
from tianshu_tui.server.tasks import logins, records
from tianshu_tui.server.tasks.lease_clock import LeaseClock
from tianshu_tui.server.tasks.records import LEASED, AnyRow

MEGABYTE = 1024 * 1024
MAX_EVENT_BYTES = 4 * MEGABYTE
MAX_TRANSCRIPT_BYTES = 256 * MEGABYTE

_TOO_LARGE = dumps(Announced(f"An event of over {MAX_EVENT_BYTES // MEGABYTE} MB is left out here.", "warning"))
_TRANSCRIPT_FULL = dumps(
    Announced("The transcript is full. The task goes on, with only its requests and results shown.", "warning")
)


class EventHead(Value):
    """The only fields that the server reads of most events, so that it can pass on a newer worker's events."""

    type: str
    request_id: str = ""


def receive(
    db: Connection, account_id: int, worker_id: str, task_id: str, report: EventBatch, clock: LeaseClock
) -> None:
    task = _lock(db, account_id, task_id)
    if report.events and task.worker_id == worker_id and 0 < report.lease == task.settled:
        return  # The result is already stored, and the worker missed the response.
    _require_lease(task, worker_id, report.lease)
    if report.events and not 1 <= report.first <= task.heard + 1:
        raise HTTPException(422, f"The lease's next event is number {task.heard + 1}, not {report.first}.")
    _store_events(db, task, [bytes(event) for event in report.events[task.heard + 1 - report.first :]], clock)


def repository(db: Connection, account_id: int, worker_id: str, task_id: str, lease: int) -> str:
    _require_lease(task := _lock(db, account_id, task_id), worker_id, lease)
    return logins.decrypt_url(task.repo)


def add_warning(db: Connection, account_id: int, worker_id: str, task_id: str, complaint: TaskWarning) -> None:
    task, late, kept = _lock(db, account_id, task_id), complaint.if_cancelled, complaint.kept
    if task.worker_id != worker_id or (late and task.state != "cancelled"):
        return
    if kept and kept.after != (records.result(db, task, task.work) or TaskEnded("done")).commit:
        return  # Another attempt has given the result since.
    if kept and task.state in ENDED:
        task = records.append(db, task, [dumps(kept)], kept=task.events + 1)
    if late and late.commit:
        records.correct_result(db, task, late)
    if task.bytes < MAX_TRANSCRIPT_BYTES:
        records.append(db, task, [dumps(Announced(complaint.text, "warning"))])


def _lock(db: Connection, account_id: int, task_id: str) -> AnyRow:
    try:
        return records.lock(db, account_id, task_id)
    except HTTPException:
        raise HTTPException(409, "The lease is lost: the task has been deleted.") from None


def _require_lease(task: AnyRow, worker_id: str, lease: int) -> None:
    if (task.worker_id, task.lease) != (worker_id, lease) or task.state not in LEASED:
        raise HTTPException(409, "The lease is lost: the task has ended, or has been begun again.")


def _store_events(db: Connection, task: AnyRow, events: list[bytes], clock: LeaseClock) -> None:
    """Events over a limit are dropped rather than refused, since a refusal would block the result behind them."""
    asked, size, is_cut, kept, ending = dict(task.asked), task.bytes, task.is_cut, [], None
    for event in events:
        head = parse_body(event, EventHead, "task's event")
        if head.type == "task_ended":
            ending = parse_body(event, TaskEnded, "result")
            break
        if head.type == "status_changed" and (usage := ledger.usage_of_task(db, task.id)).input_tokens:
            # The agent knows only its own session, and a task may have had several.
            event = dumps(parse_body(event, dict[str, Any], "status") | {"usage": usage, "cost": money(usage.cost_usd)})
        if head.type == "request_withdrawn":
            asked.pop(head.request_id, None)
        elif head.type in ("approval_requested", "question_asked"):
            asked[head.request_id] = head.type
        elif is_cut:
            continue
        elif len(event) > MAX_EVENT_BYTES:
            event = _TOO_LARGE
        elif is_cut := size + len(event) + records.ROW_BYTES > MAX_TRANSCRIPT_BYTES:
            event = _TRANSCRIPT_FULL
        size += len(event) + records.ROW_BYTES
        kept.append(event.replace(b"\n", b" ").replace(b"\r", b" "))  # JSON has raw newlines only as spacing.
    progress = {"heard": task.heard + len(events), "is_cut": is_cut, "is_taken": True, "lease_until": clock.from_now()}
    task = records.append(db, task, kept, asked=asked, state="waiting" if asked else "running", **progress)
    if ending:
        _accept_result(db, task, ending)


def _accept_result(db: Connection, task: AnyRow, ending: TaskEnded) -> None:
    unseen_prompts = records.steering_prompts(task, after=ending.ops_seen)
    if ending.state == "done" and ending.commit and not ending.pushed:  # An older worker calls this done.
        ending = replace(ending, state="failed", push_error=ending.error)
    ending = records.with_agent_outcome(db, task, ending)
    if ending.state == "cancelled" or not unseen_prompts:
        records.end(db, task, ending, settled=task.lease)
        return
    task = records.update_task(db, task, ops=tuple(sent for sent in task.ops if sent.number <= ending.ops_seen))
    records.enqueue(db, records.end(db, task, ending, settled=task.lease), records.join_prompts(*unseen_prompts))
