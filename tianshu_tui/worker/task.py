"""A task that is open on this worker, with its worktree, ports and scripts. It survives a restart of the worker."""

import asyncio
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.previews import PreviewRegistration
from tianshu_tui.protocol.tasks import Preview, TaskEnded, WorkKept
from tianshu_tui.protocol.workers import Lease, TaskWarning
from tianshu_tui.worker import leftovers
from tianshu_tui.worker.client import WorkerClient
from tianshu_tui.worker.clone import CACHE_FOLDER
from tianshu_tui.worker.clone_cache import repository_folder
from tianshu_tui.worker.connection import WorkerConnection, worker_folder
from tianshu_tui.worker.diffs import diff_between
from tianshu_tui.worker.ports import TaskPorts
from tianshu_tui.worker.remote_clone import RemoteClone
from tianshu_tui.worker.scripts import RunningScript, TaskScripts
from tianshu_tui.worker.worktree import TaskWorktree, fallback_identity, worktrees_folder
from tianshu_tui.workspace.sandbox.worker_task import OBJECTS_VARIABLE

if sys.platform == "win32":
    TaskRelay = Any  # Its module cannot be imported there.
else:
    from tianshu_tui.worker.relay.task_relay import TaskRelay

CLEANUP_SECONDS = 300
_HIDDEN_VARIABLES = ("TIANSHU_TOKEN", "TIANSHU_WORKER_TOKEN", "TIANSHU_SESSION_DIR", "BASH_ENV", "ENV")

log = logging.getLogger(__name__)


class TaskRecord(Value, kw_only=True):
    """A stored format: add fields with defaults, and rename nothing."""

    version: Literal[1] = 1
    id: str
    repo: str  # The URL, without its login.
    branch: str
    name: str  # The worktree's name, which is new each time that the task is opened.
    port: int = 0
    base: str = ""  # Empty until the worktree is there.
    scripts: TaskScripts = TaskScripts()
    is_set_up: bool = False
    has_session: bool = False
    commit: str = ""  # The commit of the last result that the server accepted.
    safe: str = ""  # The last commit that the repository is known to have.
    used_at: float = 0
    lease: int = 0  # The current lease's number, or 0 once the server has its result.
    title: str = ""
    is_contested: bool = False
    previews: tuple[PreviewRegistration, ...] = ()
    ending: TaskEnded | None = None  # The result, once the agent has finished.
    is_pushing: bool = False  # The result's push has started, and is not known to have ended.


def tasks_folder(home: Path) -> Path:
    return worker_folder(home) / "tasks"


def saved_records(home: Path) -> list[TaskRecord]:
    records = []
    for file in tasks_folder(home).glob("*/task.json"):
        try:
            records.append(msgspec.json.decode(file.read_bytes(), type=TaskRecord))
        except (OSError, ValueError) as error:
            log.warning("Cannot read %s (%s), so its task is left as it is.", file, error)
    return records


class OpenTask:
    def __init__(
        self, connection: WorkerConnection, record: TaskRecord, client: WorkerClient, on_change: Callable[[], None]
    ) -> None:
        self.id = record.id
        self.record = record
        transfer_clone = RemoteClone(repository_folder(connection.home, record.repo) / f"{record.id}.git", record.repo)
        self.worktree = TaskWorktree(transfer_clone, worktrees_folder(connection.home) / record.name, record.branch)
        self.folder = self.worktree.path
        self.state_folder = tasks_folder(connection.home) / record.name  # It is deleted when the task is closed.
        self.agent_pid = 0  # The process id of our own engine, while it runs.
        self.exit_stack = AsyncExitStack()  # It is unwound when the task is closed or the worker exits.
        self.used_at = record.used_at or time.time()
        self._connection = connection
        self._client = client
        self._on_change = on_change
        self._ports: TaskPorts | None = None
        self._relay: TaskRelay | None = None

    @property
    def has_worktree(self) -> bool:
        return bool(self.record.base)

    @property
    def port(self) -> int:
        """The first of the task's ten ports."""
        self._ports = self._ports or TaskPorts(self.record.port)
        return self._ports.first

    @property
    def relay(self) -> TaskRelay | None:
        """The task's terminal and previews, created on first use. Windows has neither."""
        if not self._relay and sys.platform != "win32":
            self._relay = TaskRelay(self._connection.home, lambda: self.agent_pid, self.mark_changed, self._on_previews)
            self.exit_stack.callback(setattr, self, "_relay", None)
            self.exit_stack.push_async_callback(self._relay.aclose)
        return self._relay

    @property
    def terminals(self) -> int:
        """How many viewers are attached to the terminal."""
        return self._relay.viewers if self._relay else 0

    @property
    def previews(self) -> tuple[Preview, ...]:
        return self._relay.previews.shown if self._relay else ()

    @property
    def environment(self) -> dict[str, str]:
        """The environment of every process in the task. It holds no token."""
        inherited = {name: value for name, value in os.environ.items() if name not in _HIDDEN_VARIABLES}
        return inherited | {
            "TIANSHU_HOME": str(self._connection.home),
            "TIANSHU_TASK": self.id,
            "TIANSHU_PORT": str(self.port),
            OBJECTS_VARIABLE: str(self.worktree.clone.path.with_name(CACHE_FOLDER) / "objects"),
            "PWD": str(self.folder),
            "GIT_TERMINAL_PROMPT": "0",
            **fallback_identity(),
            **(self.relay.variables if self.relay else {}),
        }

    @property
    def bundle(self) -> Path | None:
        """The latest bundle of work that this task once kept for too long."""
        bundles = leftovers.bundles_folder(self._connection.home).glob(f"{self.id}-*.bundle")
        return max(bundles, key=os.path.getmtime, default=None)

    def can_continue(self, lease: Lease) -> bool:
        """False if another worker has continued the task, or if its first prompt was cut short and must restart."""
        must_restart = lease.is_contested and self.record.lease and not lease.commit
        return self.has_worktree and self.record.commit == lease.commit and self.folder.is_dir() and not must_restart

    def mark_changed(self) -> None:
        """Counts as a use of the task, and has the daemon send a new heartbeat."""
        self.used_at = time.time()
        self._on_change()

    def save(self, **changes: Any) -> None:
        """The changes hold in memory even if it raises."""
        self.record = replace(self.record, used_at=self.used_at, **changes)
        write_private(self.state_folder / "task.json", dumps(self.record))

    def start_script(self, text: str) -> RunningScript:
        script = RunningScript(text, self.folder, self.environment)
        self.exit_stack.push_async_callback(script.stop)
        return script

    def restore_previews(self) -> None:
        """Does nothing if the ports have gone to another task, whose servers the previews would then show."""
        if self.record.previews and self.port == self.record.port and self.relay:
            self.relay.previews.restore(self.record.previews)

    def start_run_script(self) -> None:
        if self._connection.scripts and (text := self.record.scripts.run):
            watching = asyncio.create_task(self._warn_if_failed("run", self.start_script(text)))
            self.exit_stack.callback(watching.cancel)

    async def suspend(self) -> None:
        """Ends the task's processes, and keeps its files."""
        await self.exit_stack.aclose()
        if self._ports:
            self._ports.close()
            self._ports = None

    async def close(self) -> None:
        await self.exit_stack.aclose()
        try:
            await self._warn_of_unreported_push()
            has_unpushed_work = self.has_worktree and await self.worktree.has_unpushed_work(self.record.safe)
            if has_unpushed_work:
                await self._report_kept_work()
            await self._run_cleanup_script()
            if has_unpushed_work:
                os.utime(self.folder)  # The time for which it is kept starts now.
                log.info("Task %s is closed. %s is kept, for work that exists nowhere else.", self.id, self.folder)
            else:
                await leftovers.remove_worktree(self._connection.home, self.worktree)
                log.info("Task %s is closed.", self.id)
            shutil.rmtree(self.state_folder, ignore_errors=True)
        except (TianshuError, OSError) as error:
            log.warning("Cannot close task %s: %s", self.id, error)
        finally:
            await self.suspend()

    def _on_previews(self) -> None:
        self.mark_changed()
        if self._relay and self._relay.previews.persistent != self.record.previews:
            with suppress(OSError):
                self.save(previews=self._relay.previews.persistent)

    async def _warn_of_unreported_push(self) -> None:
        ending, branch = self.record.ending, self.record.branch
        if ending and self.record.is_pushing:
            text = f"The branch {branch} may have been pushed: its push was cut off. Look for it in the repository."
            await self._warn(text, TaskEnded("cancelled"))
        elif ending and ending.pushed:
            diff = await diff_between(self.worktree, ending.base, ending.commit)
            result = TaskEnded("cancelled", base=ending.base, commit=ending.commit, pushed=True, diff=diff)
            await self._warn(f"The branch {branch} was pushed before the task could be stopped.", result)

    async def _report_kept_work(self) -> None:
        """Commits what was not pushed, so that the owner can see it, and a push or a follow-up can begin there."""
        record, worktree, kept = self.record, self.worktree, None
        with suppress(TianshuError, OSError):  # If git fails, the owner is still told where the files are.
            if not (commit := await worktree.unpushed_commit(record.safe)):
                return
            await worktree.clone.copy_to_transfer_clone(commit)
            kept = WorkKept(record.base, commit, record.commit, await diff_between(worktree, record.base, commit))
        days = leftovers.KEPT_SECONDS // (24 * 3600)
        text = f"Changes that were not pushed are kept for {days} days in {self.folder} on {self._connection.name}."
        await self._client.warn(self.id, TaskWarning(text, kept=kept))

    async def _run_cleanup_script(self) -> None:
        if self._connection.scripts and self.has_worktree and (text := self.record.scripts.cleanup):
            try:
                await with_timeout(self._warn_if_failed("cleanup", self.start_script(text)), CLEANUP_SECONDS)
            except TimeoutError:
                await self._warn(f"The cleanup script was stopped after {CLEANUP_SECONDS // 60} min.")
            await self.exit_stack.aclose()

    async def _warn_if_failed(self, name: str, script: RunningScript) -> None:
        if status := await script.status():
            await self._warn(f"The {name} script exited with {status}:\n{script.output[-2000:]}")

    async def _warn(self, text: str, if_cancelled: TaskEnded | None = None) -> None:
        log.warning("Task %s: %s", self.id, text)
        await self._client.warn(self.id, TaskWarning(text, if_cancelled))
