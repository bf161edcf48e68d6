"""Reads tasks and their events, in the form that the owner's API returns."""

from msgspec.structs import asdict
from sqlalchemy import Connection, select

from tianshu_tui.protocol.tasks import ENDED, State, Task, TaskEnded, TaskSummary
from tianshu_tui.server import ledger
from tianshu_tui.server.schema import task_events, tasks
from tianshu_tui.server.tasks import logins, records
from tianshu_tui.server.tasks.lease_clock import LeaseClock
from tianshu_tui.server.tasks.records import LEASED, AnyRow

MAX_LISTED = 500
EVENT_BATCH_SIZE = 500

_SUMMARY_COLUMNS = ("id", "state", "title", "repo", "agent", "model", "worker_name", "created_at", "lease_until")
_SUMMARY = select(*(tasks.c[name] for name in _SUMMARY_COLUMNS))


def newest(
    db: Connection, account_id: int, before: str | None, limit: int, clock: LeaseClock, only_waiting: bool = False
) -> list[TaskSummary]:
    query = _SUMMARY.where(tasks.c.account_id == account_id).order_by(tasks.c.serial.desc()).limit(limit)
    if only_waiting:
        query = query.where(tasks.c.state == "waiting", tasks.c.lease_until >= clock.cutoff)
    if before:
        query = query.where(tasks.c.serial < records.find(db, account_id, before).serial)
    return [_summary(task, clock) for task in db.execute(query)]


def full_task(db: Connection, account_id: int, task_id: str, clock: LeaseClock) -> Task:
    """Returns the full task. Earlier work is still shown after a follow-up fails or is cancelled."""
    task, empty = records.find(db, account_id, task_id), TaskEnded("done")
    work = records.result(db, task, task.work) or empty
    last = work if task.result == task.work else records.result(db, task, task.result) or empty
    outcome, kept = last if task.state in ENDED else empty, records.kept_work(db, task)
    return Task(
        **asdict(_summary(task, clock)),
        prompt=task.prompt,
        attempts=task.attempts,
        answer=outcome.answer,
        error=outcome.error,
        warning=outcome.warning,
        commit=work.commit,
        pushed=work.pushed,
        diff=(kept or work).diff,
        is_open=task.is_open,
        previews=task.previews,
        last_event=task.events,
        open_prompts=records.open_prompts(task),
        has_unpushed=bool(kept or (work.commit and not work.pushed)),
        usage=ledger.usage_of_task(db, task.id),
    )


def events_after(db: Connection, task_id: str, number: int) -> list[AnyRow] | None:
    """Returns None if the task has been deleted."""
    later = select(task_events.c.number, task_events.c.event).filter_by(task_id=task_id)
    events = list(db.execute(later.where(task_events.c.number > number).order_by("number").limit(EVENT_BATCH_SIZE)))
    return events if events or db.scalar(select(tasks.c.id).filter_by(id=task_id)) else None


def branch_of(task_id: str) -> str:
    return f"tianshu/{task_id}"


def _summary(task: AnyRow, clock: LeaseClock) -> TaskSummary:
    state: State = "queued" if task.state in LEASED and task.lease_until < clock.cutoff else task.state
    repo = logins.display_url(task.repo)
    return TaskSummary(
        task.id, state, task.title, repo, task.agent, task.model, branch_of(task.id), task.worker_name, task.created_at
    )
