"""The worker's main loop: it polls the server for orders, and runs the jobs and open tasks that they call for."""

import asyncio
import logging
import os
import time
from collections.abc import Coroutine
from contextlib import suppress

from tianshu_tui import __version__
from tianshu_tui.base.cancellation import cancel_and_wait, run_until_first_ends, with_timeout
from tianshu_tui.config.programs import distrust_folders
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.workers import MAX_TASKS, PROTOCOL, Heartbeat, HeartbeatResponse, HeldTask, Lease
from tianshu_tui.worker import control, leftovers
from tianshu_tui.worker.client import LeaseLost, WorkerClient
from tianshu_tui.worker.clone_cache import CloneCache
from tianshu_tui.worker.confinement import can_confine
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.engines import Engines
from tianshu_tui.worker.git_login import url_without_login
from tianshu_tui.worker.job import JobContext, TaskJob
from tianshu_tui.worker.relay.dialler import Dialler
from tianshu_tui.worker.task import OpenTask, TaskRecord, saved_records
from tianshu_tui.worker.tunables import MAX_OPEN_TASKS, read_tunables
from tianshu_tui.worker.updates import AutoUpdater
from tianshu_tui.worker.worktree import fallback_identity, worktrees_folder

MAX_UNUSED_SECONDS = 2 * 3600
UNUSED_CHECK_SECONDS = 60
DISK_CLEANUP_SECONDS = 24 * 3600
SHUTDOWN_SECONDS = 3
MIN_POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, connection: WorkerConnection, updates: AutoUpdater | None, *, takes_tasks: bool = True) -> None:
        tunables = read_tunables()
        self.tasks: dict[str, OpenTask] = {}
        self.is_outdated = False
        self._connection = connection
        self._updates = updates
        self._takes_tasks = takes_tasks
        self.client = WorkerClient(connection)
        self._engines, self._cache = Engines(connection, tunables), CloneCache(connection.home)
        self._context = JobContext(connection, tunables, self.client, self._engines, self._cache)
        self._dialler = Dialler(connection, self.tasks)
        self._capacity = connection.max_workers or tunables.max_workers
        self._instance = os.urandom(8).hex()
        self._started_at, self._crashes = time.time(), control.crash_times(connection.home)
        self._jobs: dict[str, tuple[TaskJob, asyncio.Task[None]]] = {}
        self._closing: dict[asyncio.Task[None], str] = {}
        self._changed = asyncio.Event()
        self._exiting = asyncio.Event()
        self._exits_once_idle = False
        distrust_folders([worktrees_folder(connection.home)])

    def status(self) -> control.Status:
        return control.Status(
            pid=os.getpid(),
            version=__version__,
            started_at=self._started_at,
            heartbeat_at=self.client.heartbeat_at,
            protocol_matches=self.client.protocol_matches,
            jobs=tuple(self._jobs),
            open_tasks=len(self.tasks),
            terminals=sum(task.terminals for task in self.tasks.values()),
            previews=sum(preview.listening for task in self.tasks.values() for preview in task.previews),
            queued_events=sum(job.outbox.queued for job, _ in self._jobs.values()),
            stall=self.client.stall,
            crashes=self._crashes,
            is_exiting=self._exiting.is_set(),
        )

    def exit(self, when: control.ExitWhen) -> None:
        """The idle check and the decision share one step of the event loop, so no task can arrive between them."""
        self._exits_once_idle |= when == "once_idle"
        if when == "now" or self.status().is_idle:
            self._exiting.set()

    async def run(self) -> None:
        try:
            self._reopen_tasks()
            background = self._keep_up_to_date(), self._close_unused(), self._clean_disk()
            await run_until_first_ends(self._enrol_and_poll(), *background, self._exiting.wait())
        finally:
            self._exiting.set()
            await self._shut_down()

    async def _keep_up_to_date(self) -> None:
        if self._updates:
            await self._updates.until_restart_is_due(self._can_restart)
            self.is_outdated = not self._exiting.is_set()
            self.exit("now")
        await self._exiting.wait()

    def _can_restart(self) -> bool:
        """While the server refuses our protocol, no approval or preview visitor can arrive, so neither is awaited."""
        if self.client.protocol_matches:
            return self.status().is_idle
        return all(job.is_waiting for job, _ in self._jobs.values()) and not self.status().terminals

    def _reopen_tasks(self) -> None:
        leftovers.remove_socket_folders(self._connection.home)
        for record in sorted(saved_records(self._connection.home), key=lambda record: record.used_at):
            if record.id in self.tasks:
                self._close(record.id)
            task = self._open(record)
            if record.ending:
                self._start(task, None)
            elif not task.has_worktree:
                self._close(record.id)
                continue
            task.restore_previews()
            if record.is_set_up:
                task.start_run_script()

    async def _enrol_and_poll(self) -> None:
        checks = map(asyncio.to_thread, (can_confine, fallback_identity))  # They are cached for the first task.
        await asyncio.gather(self.client.enrol(), self._engines.discover(), *checks)
        log.info("%s is taking tasks from %s.", self._connection.name, self._connection.url)
        await run_until_first_ends(self._keep_polling(), self._engines.watch(self._on_change))

    async def _keep_polling(self) -> None:
        while True:
            self._changed.clear()
            await run_until_first_ends(self._poll(), self._changed.wait())

    async def _poll(self) -> None:
        before, started_at = self._heartbeat(), time.monotonic()
        orders = await self.client.heartbeat(self._heartbeat)
        if not self._exiting.is_set():
            self._apply_orders(orders)
        if self._heartbeat() == before:  # Without a pause, orders that change nothing would cause a busy loop.
            await asyncio.sleep(started_at + MIN_POLL_SECONDS - time.monotonic())

    def _heartbeat(self) -> Heartbeat:
        free_slots = self._capacity - len(self._jobs) if self._capacity else MAX_TASKS
        free_slots = max(0, min(free_slots, MAX_OPEN_TASKS - len(self.tasks) + len(self._unused_tasks())))
        return Heartbeat(
            PROTOCOL,
            self._instance,
            self._connection.name,
            __version__,
            free_slots if self._takes_tasks and not self._exiting.is_set() else 0,
            self._engines.offers,
            tuple(map(self._holding, self.tasks.values())),
            is_first=not self.client.heartbeat_at,
            is_leaving=self._exiting.is_set(),
            dialled=tuple(self._dialler.dialled),
        )

    def _holding(self, task: OpenTask) -> HeldTask:
        if task.id not in self._jobs:
            return HeldTask(task.id, 0, previews=task.previews)
        job = self._jobs[task.id][0]
        return HeldTask(task.id, job.number, job.ops_seen, task.previews)

    def _apply_orders(self, orders: HeartbeatResponse) -> None:
        for name in (*orders.lost, *orders.closed):
            if name in self.tasks:
                self._close(name)
        for lease in orders.leases:
            self._accept_lease(lease)
        for task in self._unused_tasks()[: max(0, len(self.tasks) - MAX_OPEN_TASKS)]:
            self._close(task.id)
        for forwarded in orders.ops:
            if forwarded.task in self._jobs:
                self._jobs[forwarded.task][0].forward(forwarded)
        self._dialler.open_streams(orders.dials)

    def _accept_lease(self, lease: Lease) -> None:
        if lease.task in self._jobs:  # The server repeats the lease until a heartbeat names it.
            return
        task = self.tasks.get(lease.task)
        if task and not task.can_continue(lease):
            self._close(task.id)
            task = None
        name = f"{lease.task}-{os.urandom(3).hex()}"
        task = task or self._open(
            TaskRecord(id=lease.task, repo=url_without_login(lease.request.repo), branch=lease.branch, name=name)
        )
        log.info("Task %s: starting, on %s.", task.id, task.worktree.transfer_clone.name)
        self._start(task, lease)

    def _open(self, record: TaskRecord) -> OpenTask:
        task = self.tasks[record.id] = OpenTask(self._connection, record, self.client, self._on_change)
        return task

    def _start(self, task: OpenTask, lease: Lease | None) -> None:
        job = TaskJob(self._context, task, lease)
        self._jobs[task.id] = job, asyncio.create_task(self._run_job(task, job))

    async def _run_job(self, task: OpenTask, job: TaskJob) -> None:
        if earlier := [closing for closing, name in self._closing.items() if name == task.id]:
            await asyncio.wait(earlier)
        try:
            await job.run()
            is_lost = False
        except LeaseLost:
            is_lost = True
        except Exception:
            log.exception("Task %s met a fault, and is given up.", task.id)
            is_lost = True
        if self.tasks.get(task.id) is task:
            del self._jobs[task.id]
            if is_lost or not task.has_worktree:
                self._close(task.id)
            task.mark_changed()

    def _close(self, name: str) -> None:
        task, (_, running) = self.tasks.pop(name), self._jobs.pop(name, (None, None))

        async def close() -> None:
            await cancel_and_wait(running)
            await task.close()

        self._start_closing(name, close())
        self._on_change()

    def _start_closing(self, name: str, work: Coroutine[object, None, None]) -> asyncio.Task[None]:
        """A new job for the same task waits until this work is done."""
        self._closing[closing := asyncio.create_task(work)] = name
        closing.add_done_callback(self._closing.pop)
        return closing

    def _unused_tasks(self) -> list[OpenTask]:
        """Returns the tasks with no job or terminal, least recently used first."""
        unused = (task for task in self.tasks.values() if not (task.id in self._jobs or task.terminals))
        return sorted(unused, key=lambda task: task.used_at)

    async def _close_unused(self) -> None:
        while True:
            for task in self._unused_tasks():
                # While the server is away, the owner could not be told of work that was not pushed.
                if time.time() - task.used_at > MAX_UNUSED_SECONDS and not self.client.stall:
                    self._close(task.id)
            await asyncio.sleep(UNUSED_CHECK_SECONDS)

    async def _clean_disk(self) -> None:
        home = self._connection.home
        while True:
            try:
                for worktree in await asyncio.to_thread(leftovers.expired_worktrees, home):
                    if (name := worktree.transfer_clone.path.stem) not in (*self.tasks, *self._closing.values()):
                        await asyncio.wait([self._start_closing(name, leftovers.archive_worktree(home, worktree))])
                await self._cache.prune()
            except (TianshuError, OSError) as error:
                log.warning("Cannot tidy the disk: %s", error)
            await asyncio.sleep(DISK_CLEANUP_SECONDS)

    def _on_change(self) -> None:
        self._changed.set()
        if self._exits_once_idle:
            self.exit("if_idle")

    async def _shut_down(self) -> None:
        """A job whose agent has finished keeps its lease for the next start. Other leases go back to the server."""
        await self._dialler.aclose()
        finishing = [running for name, (_, running) in self._jobs.items() if self.tasks[name].record.ending]
        if finishing and not self.client.stall:
            await asyncio.wait(finishing, timeout=SHUTDOWN_SECONDS)
        await cancel_and_wait(*(running for _, running in self._jobs.values()))
        self._jobs = {name: job for name, job in self._jobs.items() if self.tasks[name].record.ending}
        await asyncio.gather(self._sign_off(), *(task.suspend() for task in self.tasks.values()), *self._closing)
        await self.client.aclose()

    async def _sign_off(self) -> None:
        if not self.client.stall:
            with suppress(TimeoutError, TianshuError):
                await with_timeout(self.client.heartbeat(self._heartbeat), SHUTDOWN_SECONDS)
