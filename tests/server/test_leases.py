"""The queue's transactions, in any order and at its limits."""

import secrets
import time
from collections import Counter
from contextlib import suppress

import pytest
from fastapi import HTTPException
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.json import decode
from sqlalchemy import select, update

from tests.server.test_tasks import ASKING
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.events import TextStreamed
from tianshu_tui.protocol.ops import Approve, Prompt
from tianshu_tui.protocol.tasks import TaskEnded, TaskRequest
from tianshu_tui.protocol.workers import PROTOCOL, Enrolment, EventBatch, Heartbeat, HeldTask
from tianshu_tui.server import accounts, schema, tokens
from tianshu_tui.server.database import Database
from tianshu_tui.server.tasks import leases, queue, reports, views, workers
from tianshu_tui.server.tasks.lease_clock import LeaseClock

CLOCK = LeaseClock(3600, healthy_since=0)


@pytest.fixture(params=["sqlite", "postgresql"])
def run(request, tmp_path):
    address = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    database = Database(address, tmp_path)
    yield database.transact
    database.engine.dispose()


class Job:
    def __init__(self, lease):
        self.lease, self.ops_seen, self.prompts, self.outbox = lease, lease.ops_seen, [lease.request.prompt], []
        self.is_finished = False

    def says(self):
        self.outbox.append(TextStreamed(f"{self.lease.number}.{len(self.outbox)}"))

    def finishes(self):
        self.outbox.append(
            TaskEnded("done", " ".join([f"lease{self.lease.number}", *self.prompts]), ops_seen=self.ops_seen)
        )
        self.is_finished = True


class Box:
    """A worker that keeps to the protocol."""

    def __init__(self, run, owner):
        self.run, self.owner, self.jobs, self.instance = run, owner, {}, secrets.token_hex(4)
        enrolment = Enrolment("box", secrets.token_hex(32))
        run(workers.enrol, run(tokens.find, "enrolment", run(workers.invite, owner)), enrolment)
        self.id = run(tokens.find, "worker", enrolment.secret).family

    def beats(self, hears=True):
        held = tuple(HeldTask(task, job.lease.number, job.ops_seen) for task, job in self.jobs.items())
        beat = Heartbeat(PROTOCOL, self.instance, "box", "1", 2 - len(held), holdings=held)
        _, orders = self.run(leases.handle_heartbeat, self.id, beat, CLOCK)
        assert len(orders.leases) <= beat.room and not self.jobs.keys() & {lease.task for lease in orders.leases}
        if hears:
            for sent in orders.ops:
                if not (job := self.jobs[sent.task]).is_finished:
                    assert sent.number == job.ops_seen + 1
                    job.ops_seen = sent.number
                    job.prompts.append(sent.op.text)
            self.jobs = {task: job for task, job in self.jobs.items() if task not in orders.lost}
            self.jobs |= {lease.task: Job(lease) for lease in orders.leases}

    def reports(self, lease, *events, first=1):
        report = EventBatch(
            lease.number, first, tuple(Raw(it if isinstance(it, bytes) else dumps(it)) for it in events)
        )
        self.run(reports.receive, self.owner, self.id, lease.task, report, CLOCK)

    def works(self, action, hears=True):
        for task, job in list(self.jobs.items()):
            if not job.is_finished:
                action(job)
            try:
                self.reports(job.lease, *job.outbox)
            except HTTPException as refusal:
                assert refusal.status_code == 409
                job.is_finished = True
            if hears and job.is_finished:
                del self.jobs[task]

    def restarts(self):
        self.instance = secrets.token_hex(4)
        self.jobs = {task: job for task, job in self.jobs.items() if job.is_finished}


def transcript(run, task):
    return [decode(row.event) for row in run(views.events_after, task, 0)]


def time_passes(db):
    db.execute(update(schema.tasks).values(lease_until=0))
    db.execute(update(schema.workers).values(seen_at=0))


def test_every_prompt_gets_one_result_whatever_is_lost_repeated_or_late(run):
    actions = ["beat"] * 4 + ["say", "finish", "finish", "restart", "expire", "expire", "prompt", "prompt", "cancel"]

    @settings(max_examples=settings().max_examples * 2 // 3)
    @given(st.lists(st.tuples(st.sampled_from(actions), st.integers(0, 1), st.booleans()), min_size=12, max_size=30))
    def story(steps):
        owner = run(accounts.add, secrets.token_hex(8)).id
        boxes = [Box(run, owner), Box(run, owner)]
        tasks = [run(queue.add, owner, TaskRequest("/a", "first")) for _ in range(2)]
        prompts, cancelled = {task: ["first"] for task in tasks}, {}
        for number, (action, which, hears) in enumerate(steps):
            box, task = boxes[which], tasks[which ^ hears]
            if action == "beat":
                box.beats(hears or number % 2)
            elif action in ("say", "finish"):
                box.works(Job.says if action == "say" else Job.finishes, hears)
            elif action == "restart":
                box.restarts()
            elif action == "expire":
                run(time_passes)
            else:
                with suppress(HTTPException):
                    if action == "prompt":
                        run(queue.submit, owner, task, Prompt(f"prompt{number}"))
                        prompts[task].append(f"prompt{number}")
                    elif hears:
                        run(queue.cancel, owner, task)
                        cancelled.setdefault(task, transcript(run, task))
        for box in boxes * 3:
            box.beats()
            box.works(Job.finishes)
        for task in tasks:
            assert_one_result_each(run, task, prompts[task])
            assert cancelled.get(task) in (None, transcript(run, task))
            assert run(views.full_task, owner, task, CLOCK).state in ("done", "failed", "cancelled")
        assert not run(lambda db: db.execute(select(schema.tokens).filter_by(kind="lease", account_id=owner)).all())

    story()


def assert_one_result_each(run, task, prompts):
    lease, said, answered, is_leased = 0, 0, Counter(), False
    for event in (events := transcript(run, task)):
        if event["type"] == "task_began":
            lease, said, is_leased = lease + 1, 0, True
        elif event["type"] == "text_streamed":
            assert is_leased and event["text"] == f"{lease}.{said}"
            said += 1
        elif event["state"] == "done":
            assert is_leased and event["answer"].startswith(f"lease{lease} ")
            answered.update(event["answer"].split()[1:])
            is_leased = False
    if all(event.get("state", "done") == "done" for event in events):
        assert answered == Counter(prompts)
    else:
        assert not answered - Counter(prompts)


def test_a_task_that_kills_its_workers_fails_alone(run):
    box = Box(run, owner := run(accounts.add, "ada").id)
    fatal, innocent = (run(queue.add, owner, TaskRequest("/a", prompt)) for prompt in ("fatal", "innocent"))
    for _ in range(2 * leases.MAX_ATTEMPTS):
        box.beats()
        box.restarts() if fatal in box.jobs else box.works(Job.finishes)
    assert f"begun {leases.MAX_ATTEMPTS} times" in run(views.full_task, owner, fatal, CLOCK).error
    assert run(views.full_task, owner, innocent, CLOCK).state == "done"


def test_a_task_that_is_given_back_or_never_taken_uses_up_no_attempt(run):
    owner = run(accounts.add, "ada").id
    task = run(queue.add, owner, TaskRequest("/a", "first"))
    for _ in range(leases.MAX_ATTEMPTS):
        (box := Box(run, owner)).beats()
        run(leases.handle_heartbeat, box.id, Heartbeat(PROTOCOL, box.instance, "box", "1", 0, is_leaving=True), CLOCK)
        Box(run, owner).beats(hears=False)
        run(time_passes)
    (box := Box(run, owner)).beats()
    assert box.jobs[task].lease.is_contested and run(views.full_task, owner, task, CLOCK).attempts == 1


def test_a_transcript_past_its_limits_keeps_its_requests_and_its_result(run, monkeypatch):
    monkeypatch.setattr(reports, "MAX_TRANSCRIPT_BYTES", 2000)
    box = Box(run, owner := run(accounts.add, "ada").id)
    task = run(queue.add, owner, TaskRequest("/a", "Go"))
    box.beats()
    lease, huge = box.jobs[task].lease, TextStreamed("x" * reports.MAX_EVENT_BYTES)
    box.reports(lease, b'{"type":\r\n"of_a_newer_worker"}', huge, *[TextStreamed("word")] * 50, ASKING)
    run(queue.submit, owner, task, Approve("r1", "allow"))
    box.reports(lease, TextStreamed("more"), TaskEnded("done", commit="c", diff=huge.text), first=54)

    _, newer, left_out, *_, full, asked, _, ended = events = transcript(run, task)
    assert b"\n" not in run(views.events_after, task, 0)[1].event and newer == {"type": "of_a_newer_worker"}
    assert "over 4 MB" in left_out["text"] and "transcript is full" in full["text"] and len(events) < 20
    assert (asked["request_id"], ended["diff"]) == ("r1", huge.text)


def test_an_old_transcript_goes_and_its_result_stays_until_the_task_is_deleted(run):
    box = Box(run, owner := run(accounts.add, "ada").id)
    old, running = (run(queue.add, owner, TaskRequest("/a", "Go")) for _ in range(2))
    box.beats()
    box.works(Job.says)
    box.reports(box.jobs[old].lease, TaskEnded("done", "Fixed.", commit="c", diff="+x"), first=2)
    assert not run(queue.sweep, time.time() - tokens.DAY)
    assert [run(queue.sweep, time.time()) for _ in range(2)] == [True, False]

    ended, note = transcript(run, old)
    assert ended["answer"] == "Fixed." and "removed for its age" in note["text"]
    assert (run(views.full_task, owner, old, CLOCK).diff, len(transcript(run, running))) == ("+x", 2)
    run(queue.remove, owner, old)
    assert set(run(lambda db: db.scalars(select(schema.task_events.c.task_id)).all())) == {running}


def test_a_full_queue_and_a_flood_of_messages_are_refused(run, monkeypatch):
    monkeypatch.setattr(queue, "MAX_QUEUED", 1)
    monkeypatch.setattr(queue, "MAX_OPS", 1)
    box = Box(run, owner := run(accounts.add, "ada").id)
    task = run(queue.add, owner, request := TaskRequest("/a", "Go"))
    with pytest.raises(HTTPException, match="tasks queued"):
        run(queue.add, owner, request)
    with pytest.raises(HTTPException, match="200,000 characters"):
        run(queue.submit, owner, task, Prompt("x" * 200_000))
    box.beats()
    run(queue.add, owner, request)
    run(queue.submit, owner, task, Prompt("One"))
    with pytest.raises(HTTPException, match="messages already"):
        run(queue.submit, owner, task, Prompt("Two"))
