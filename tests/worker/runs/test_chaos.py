"""A hundred tasks, while workers and a replica are killed. CHAOS_SEED=N tells another story."""

import asyncio
import itertools
import os
import random
import re
import shutil
import threading
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.remote.team import Balancer, replica
from tests.support.model import call, say
from tests.support.programs import git
from tests.support.server import free_port
from tests.support.waiting import until
from tests.support.worker import ENDED, TaskOwner, Worker

SEED = int(os.environ.get("CHAOS_SEED", 1))  # Before each test's environment is emptied.
TASKS = 100
LEASE_SECONDS = 3
STORY = ["user_message", "reply", "tool_started", "tool_result", "reply", "turn_ended", "task_ended"]


class Fleet:
    """The owner calls the steady replica, and the workers call both."""

    def __init__(self, stack, folder, model, database):
        self._stack, self._folder, port = stack, folder, free_port()

        def start_replica(name, port=0):
            stack.callback((server := replica(folder / name, model, database, port, leaseSeconds=LEASE_SECONDS)).kill)
            return server

        self._start_shaky = lambda: start_replica("shaky", port)
        self.steady, self.shaky = start_replica("steady"), self._start_shaky()
        assert self.steady.url != self.shaky.url
        self.owner = TaskOwner(self.steady, self.steady.add_user("ada"))
        self.balancer = Balancer(self.steady, self.shaky)
        self.workers = []

    def worker(self, name, token=None):
        worker = Worker(self._folder / name, self.balancer.url, token or self.owner.worker_token(), "--max-workers=2")
        self._stack.callback(lambda: (worker.stop(), print(worker.log.read_text())))
        return worker

    def unfinished(self, worker=None):
        listed = self.owner.http.get("/api/tasks", params={"limit": TASKS}).json()
        return [it for it in listed if it["state"] not in ENDED and (not worker or it["worker"] == worker.home.name)]

    def waits(self, is_over):
        """Asking more often would take the processor from the workers."""
        until(lambda: is_over() or threading.Event().wait(0.15), "the fleet")

    def kill_and_restart(self, worker):
        worker.kill()
        worker.start()

    def kill_until_replaced(self, worker):
        worker.kill()
        self.waits(lambda: not self.unfinished(worker))
        worker.start()

    def freeze_until_replaced(self, worker):
        """With its agents and its git, as when a laptop's lid is shut."""
        (daemon := psutil.Process(worker.process.pid)).suspend()
        family = [*daemon.children(recursive=True), daemon]
        try:
            _each(family, psutil.Process.suspend)
            self.waits(lambda: not self.unfinished(worker))
        finally:
            _each(family, psutil.Process.resume)

    def kill_replica(self, _):
        self.shaky.kill()
        self.shaky = self._start_shaky()
        assert self.shaky.url

    def start_twice(self, worker):
        worker.kill()
        self._one_survives(worker, self.worker(worker.home.name, worker.token), "already running")

    def start_beside_a_copy(self, worker):
        worker.kill()
        copy = self.worker(f"{worker.home.name}-copy", worker.token)
        with suppress(shutil.Error):  # The dead worker's agents are still tidying up.
            shutil.copytree(worker.home, copy.home, symlinks=True, dirs_exist_ok=True)
        self._one_survives(worker, copy, "Another process has connected")

    def _one_survives(self, worker, rival, complaint):
        pair = worker.start(), rival.start()
        [loser] = until(lambda: [it for it in pair if it.process.poll() is not None], "one of the two to give way")
        assert loser.process.returncode == 1 and complaint in loser.log.read_text()
        self.workers[self.workers.index(worker)] = rival if loser is worker else worker


def _each(processes, action):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)


class Agent:
    """Every word that it says is a new number, so a transcript shows what came twice or out of order."""

    def __init__(self, owner, doomed):
        self.ids, self._owner, self._doomed, self._numbers = [], owner, doomed, itertools.count()

    def __call__(self, request):
        number, step = int(re.search(r"Job (\d+)", request.prompt)[1]), len(request.tool_results)
        if self._doomed.get(number) == step:
            self._owner.does(self.ids[number], "cancel")
        words = "".join(f"#{next(self._numbers)} " for _ in range(3))
        return say(words) if step else say(words) + call("write_file", path=f"job{number}.txt", content=words)


def live_through(fleet, origin, model, dice):
    owner = fleet.owner
    doomed = {number: dice.choice(["queued", 0, 1]) for number in dice.sample(range(TASKS), 10)}
    model.otherwise = agent = Agent(owner, doomed)
    for number in range(TASKS):
        agent.ids.append(owner.adds(f"Job {number}", origin.url))
        if doomed.get(number) == "queued":
            owner.does(agent.ids[number], "cancel")
    fleet.workers += [fleet.worker(f"box{number}").start() for number in range(3)]

    faults = [fleet.kill_and_restart, fleet.kill_until_replaced, fleet.freeze_until_replaced, fleet.kill_replica]
    faults += [fleet.kill_and_restart, fleet.freeze_until_replaced, fleet.start_twice, fleet.start_beside_a_copy]
    dice.shuffle(faults)
    for left, fault in zip(range(TASKS - 10, 0, -10), faults, strict=False):
        fleet.waits(lambda left=left: len(fleet.unfinished()) <= left)
        threading.Event().wait(dice.random() / 2)  # Not always just as a task has ended.
        print(fault.__name__, (victim := dice.choice(fleet.workers)).home.name, len(fleet.unfinished()))
        fault(victim)
    fleet.waits(lambda: not fleet.unfinished())
    fleet.waits(lambda: all(it.status.heartbeat_at and it.status.is_idle for it in fleet.workers))

    tasks = [owner.task(task_id) for task_id in agent.ids]
    for number, task in enumerate(tasks):
        assert (task.state, task.error) == ("cancelled" if number in doomed else "done", ""), task
        check_task(owner, origin, task, f"job{number}.txt")
    tips = git(origin.path, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads/tianshu")
    assert dict(map(str.split, tips.splitlines())) == {it.branch: it.commit for it in tasks if it.state == "done"}
    assert any(task.attempts > 1 for task in tasks)
    assert not any("Traceback" in it.log.read_text() for it in (*fleet.workers, fleet.steady, fleet.shaky))


def check_task(owner, origin, task, file):
    with owner.watching(task.id) as stream:
        events = list(itertools.islice(stream, task.last_event))
    while task.state == "cancelled" and events[-1]["type"] in ("work_kept", "announced"):
        events.pop()  # Its worker says where the unfinished work is kept.
    assert [event for event in events if event["type"] == "task_ended"] == events[-1:]
    leases = [[]]
    for event in events if task.state == "done" else events[:-1]:
        leases.append([]) if event["type"] == "task_began" else leases[-1].append(event)
    for told in leases:
        kinds = [event["type"] for event in told if event["type"] in STORY]
        assert kinds == STORY[: len(kinds)] or kinds[-1] == "turn_ended", told
        streamed = "".join(event["text"] for event in told if event["type"] == "text_streamed")
        numbers = [int(word) for word in re.findall(r"#(\d+) ", streamed)]
        assert numbers == sorted(set(numbers)), told
    if task.state == "done":
        first, last = (event["text"] for event in told if event["type"] == "reply")
        assert kinds == STORY and first in streamed and streamed.endswith(last) and task.answer == last
        assert origin.read(task.commit, file) == first
        assert git(origin.path, "rev-parse", f"{task.commit}^").strip() == events[-1]["base"]


@pytest.mark.timeout(600)
async def test_a_hundred_tasks_get_one_result_each_while_workers_and_a_replica_die(request, tmp_path, origin, model):
    database = request.getfixturevalue("postgres").new_database()
    with ExitStack() as stack:
        fleet = Fleet(stack, tmp_path.resolve(), model, database)
        async with fleet.balancer:
            try:
                await asyncio.to_thread(live_through, fleet, origin, model, random.Random(SEED))
            finally:
                await asyncio.to_thread(stack.close)
