"""Workers and servers that go away in mid-task."""

import asyncio
import errno
import os
import resource
import threading
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from tests.remote.team import replica
from tests.support.agent_clis import put_program
from tests.support.model import call, say
from tests.support.server import free_port
from tests.support.waiting import soon, until
from tests.support.worker import TaskOwner, Worker
from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.previews import SOCKET_VARIABLE
from tianshu_tui.worker import daemon, job, main
from tianshu_tui.worker.connection_options import resolve_connection
from tianshu_tui.workspace.shell.tree import is_alive


def writes(name):
    return call("write_file", path=name, content="text\n")


@pytest.fixture
def own_server(tmp_path, model):
    """Gives a way to start it, and to start it again, with an owner and a worker."""
    with ExitStack() as stack:
        port = free_port()

        def start(**settings):
            stack.callback((server := replica(tmp_path / "server", model, port=port, **settings)).kill)
            return server

        def team(**settings):
            server = start(**settings)
            assert server.url
            owner = TaskOwner(server, server.add_user("ada"))
            worker = Worker(tmp_path.resolve() / "box", server.url, owner.worker_token()).start()
            stack.callback(lambda: (worker.stop(), print(worker.log.read_text())))
            return server, owner, worker

        yield start, team


def test_a_stopped_worker_s_task_runs_again_elsewhere_and_so_does_a_follow_up(owner, origin, model, start_worker):
    first, hold = start_worker(), threading.Event()
    model.will(say("Thinking", hold=hold), writes("one.txt"), say("Wrote one."), writes("two.txt"), say("Wrote two."))
    task_id = owner.adds("Write one", origin.url)
    owner.reads(task_id, "text_streamed")
    assert first.stop() == 0
    hold.set()
    assert owner.task(task_id).state == "queued"

    second = start_worker()
    task = owner.waits(task_id)
    assert (task.worker, task.attempts, task.answer) == ("box2", 1, "Wrote one.")
    second.stop()
    first.start()
    owner.sends(task_id, Prompt("Write two"))
    assert owner.waits(task_id).worker == "box1" and not first.status.crashes
    assert origin.files(task.branch) == ["README.md", "one.txt", "two.txt"]
    assert b"Wrote one." in model.requests[-1].raw


def test_a_killed_worker_leaves_no_agent_and_its_next_start_no_folder(owner, origin, model, start_worker):
    worker = start_worker()
    model.will(call("bash", command="touch begun; sleep 600"), writes("one.txt"), say("Done."))
    task_id = owner.adds("Write", origin.url)
    until(lambda: any((folder / "begun").exists() for folder in worker.worktrees(task_id)))
    children = psutil.Process(worker.process.pid).children(recursive=True)
    socket = Path(children[0].environ()[SOCKET_VARIABLE])
    worker.kill()
    until(lambda: not any(map(is_alive, children)))
    assert socket.exists()
    worker.start()
    assert origin.files(owner.waits(task_id).branch) == ["README.md", "one.txt"]
    assert not socket.parent.exists()


def test_a_turn_waits_for_the_server_and_a_finished_result_outlasts_a_crash(own_server, origin, model):
    start, team = own_server
    server, owner, worker = team(leaseSeconds=3)
    arrived, gate = origin.holds_pushes()
    model.will(call("bash", command="touch begun; until [ -e go ]; do sleep 0.05; done"), say("Done."))
    task_id = owner.adds("Write", origin.url)
    [folder] = until(lambda: [it for it in worker.worktrees(task_id) if (it / "begun").exists()])
    server.kill()
    (folder / "go").touch()
    until(lambda: worker.status.queued_events and worker.status.stall)
    server = start(leaseSeconds=3)

    until(arrived.exists)
    server.kill()
    worker.kill()
    gate.touch()
    worker.start()
    assert start(leaseSeconds=3).url
    task = owner.waits(task_id)
    assert (task.state, task.attempts, task.pushed, task.commit) == ("done", 1, True, origin.tip(task.branch))
    told = [it["type"] for it in owner.reads(task_id) if it["type"] in ("user_message", "reply", "tool_result")]
    assert told == ["user_message", "reply", "tool_result", "reply"]


def test_a_task_outlasts_the_server_s_limit_on_a_turn(own_server, origin, model):
    _, owner, _ = own_server[1](turnMinutes=0.02)
    model.will(call("bash", command="sleep 1.5"), say("Done."))
    task = owner.waits(owner.adds("Wait", origin.url))
    assert (task.state, task.answer) == ("done", "Done.")


async def test_an_approval_that_cannot_arrive_holds_up_no_update(owner, origin, model, tmp_path, monkeypatch):
    model.will(writes(".tianshu/notes.md"))
    task_id = owner.adds("Take notes", origin.url)

    class DueUpdate:
        async def until_restart_is_due(self, is_idle):
            await asyncio.to_thread(owner.waits, task_id, "waiting")
            assert not is_idle()
            monkeypatch.setattr(daemon, "PROTOCOL", 0)
            worker.tasks[task_id].mark_changed()
            await soon(is_idle)

    worker = daemon.Daemon(
        resolve_connection(tmp_path / "box", {"url": owner.server.url}, owner.worker_token()), DueUpdate()
    )
    await worker.run()
    assert worker.is_outdated


async def test_a_full_worker_closes_its_longest_unused_task_and_never_one_that_runs(
    owner, origin, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(daemon, "MAX_OPEN_TASKS", 2)
    worker = daemon_of(owner, tmp_path / "box")

    def asking():
        owner.waits(task_id := owner.adds("Take notes", origin.url), "waiting")
        return task_id

    def story():
        model.will(say("One."), say("Two."), say("One again."), *[writes(".tianshu/notes.md")] * 2, say("Last."))
        first, _ = (owner.waits(owner.adds("Look", origin.url)).id for _ in range(2))
        owner.sends(first, Prompt("Again"))
        until(lambda: owner.task(first).answer == "One again." and worker.status().is_idle)
        third = asking()
        assert set(worker.tasks) == {first, third}
        fourth, last = asking(), owner.adds("Wait", origin.url)
        assert set(worker.tasks) == {third, fourth} and owner.task(last).state == "queued"
        owner.does(third, "cancel")
        assert owner.waits(last).answer == "Last." and set(worker.tasks) == {fourth, last}

    await run_until_first_ends(worker.run(), asyncio.to_thread(story))


@pytest.mark.parametrize("restarts", [False, True])
def test_a_full_disk_fails_the_task_and_keeps_the_work(owner, origin, model, start_worker, restarts):
    worker = start_worker()

    def fill_disk(_):
        psutil.Process(worker.process.pid).rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        return say("Done.")

    model.will(writes("work.txt"), fill_disk)
    task = owner.waits(owner.adds("Write", origin.url))
    assert task.state == "failed" and "cannot write to its disk" in task.error
    psutil.Process(worker.process.pid).rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    if restarts:
        worker.kill()
        worker.start()
    model.will(say("Still done."))
    owner.sends(task.id, Prompt("Go on"))
    assert owner.waits(task.id).state == "done" and "work.txt" in origin.files(task.branch)


def daemon_of(owner, home, token=None):
    return daemon.Daemon(resolve_connection(home, {"url": owner.server.url}, token or owner.worker_token()), None)


async def test_a_worker_that_leaves_just_as_its_job_fails_gives_the_task_back(owner, origin, tmp_path, monkeypatch):
    worker, task_id = daemon_of(owner, tmp_path / "box"), owner.adds("Look", origin.url)

    async def fail_on_the_way_out(*_, **__):
        worker.exit("now")
        try:
            await asyncio.Future()
        finally:
            raise OSError("No space left on device")

    monkeypatch.setattr(job, "check_out", fail_on_the_way_out)
    await worker.run()
    assert owner.task(task_id).state == "queued"


async def test_a_version_that_crashes_over_its_first_orders_fails_its_trial(owner, tmp_path, monkeypatch):
    monkeypatch.delattr(daemon.Daemon, "_apply_orders")
    with pytest.raises(AttributeError, match="_apply_orders"):
        await main.run_trial(resolve_connection(tmp_path / "box", {"url": owner.server.url}, owner.worker_token()))


async def test_a_push_that_hangs_is_stopped_after_a_cancel_and_the_owner_is_told(
    owner, origin, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(job, "PUSH_SECONDS", 0, raising=False)
    worker, (arrived, _) = daemon_of(owner, tmp_path / "box"), origin.holds_pushes()
    model.will(writes("one.txt"), say("Done."))

    def story():
        task_id = owner.adds("Write", origin.url)
        until(arrived.exists)
        owner.does(task_id, "cancel")
        assert "may have been pushed" in owner.reads(task_id, "announced")[-1]["text"]
        assert not owner.task(task_id).pushed

    await run_until_first_ends(worker.run(), asyncio.to_thread(story))


async def test_a_finished_task_outlasts_a_crash_of_the_machine(owner, origin, model, tmp_path, home, monkeypatch):
    """The crash keeps of the outbox what was synced, and of the agent's file what was there when the disk was."""
    box, token, synced, fsync = tmp_path / "box", owner.worker_token(), {}, os.fsync

    def note_size(descriptor):
        fsync(descriptor)
        synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    monkeypatch.setattr(os, "fsync", note_size)
    monkeypatch.setattr(job, "PUSH_SECONDS", 0, raising=False)
    monkeypatch.setattr(daemon, "SHUTDOWN_SECONDS", 0)
    monkeypatch.setenv("PATH", f"{home / 'bin'}:{os.environ['PATH']}")
    put_program(home, "sync", 'cp "$2/one.txt" ~/on-disk')
    (home / "on-disk").touch()
    arrived, gate = origin.holds_pushes()
    model.will(writes("one.txt"), say("Done."))
    model.otherwise = say("Done again.")
    task_id = owner.adds("Write", origin.url)
    await run_until_first_ends(daemon_of(owner, box, token).run(), soon(arrived.exists))

    [outbox], [written] = box.glob("worker/tasks/*/outbox.jsonl"), box.glob("worktrees/tasks/*/one.txt")
    os.truncate(outbox, synced.get(outbox.stat().st_ino, 0))
    written.write_text((home / "on-disk").read_text())
    gate.touch()
    await run_until_first_ends(daemon_of(owner, box, token).run(), asyncio.to_thread(owner.waits, task_id))

    task = owner.task(task_id)
    assert (task.answer, task.attempts, origin.read(task.branch, "one.txt")) == ("Done.", 1, "text\n")


async def test_a_worker_that_is_out_of_descriptors_does_not_blame_its_disk(owner, origin, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "check_out", Mock(side_effect=OSError(errno.EMFILE, "Too many open files")))
    task_id = owner.adds("Look", origin.url)
    await run_until_first_ends(daemon_of(owner, tmp_path / "box").run(), asyncio.to_thread(owner.waits, task_id))
    error = owner.task(task_id).error
    assert "Too many open files" in error and "space" not in error
