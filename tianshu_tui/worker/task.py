"""A task that is open on this worker: its worktree, its ports and its scripts. It outlasts a restart."""

import asyncio
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.previews import Registration
from tianshu_tui.protocol.tasks import Preview, TaskEnded
from tianshu_tui.protocol.workers import Complaint, Lease
from tianshu_tui.worker import leftovers
from tianshu_tui.worker.caches import repository_folder
from tianshu_tui.worker.clone import CACHE
from tianshu_tui.worker.connection import Connection, worker_folder
from tianshu_tui.worker.identity import identity_variables
from tianshu_tui.worker.link import Link
from tianshu_tui.worker.ports import Ports
from tianshu_tui.worker.publishing import diff_between
from tianshu_tui.worker.remote_clone import RemoteClone
from tianshu_tui.worker.scripts import Script, Scripts
from tianshu_tui.worker.worktree import Worktree, worktrees_folder
from tianshu_tui.workspace.sandbox.task import OBJECTS_VARIABLE

if sys.platform == "win32":
    Access = Any  # Its module cannot be imported there.
else:
    from tianshu_tui.worker.relay.access import Access

CLEANUP_SECONDS = 300
_WITHHELD = ("TIANSHU_TOKEN", "TIANSHU_WORKER_TOKEN", "TIANSHU_SESSION_DIR", "BASH_ENV", "ENV")

log = logging.getLogger(__name__)


class Record(Value, kw_only=True):
    """A stored format: add fields with defaults, and rename nothing."""

    version: Literal[1] = 1
    id: str
    repo: str  # Without its login.
    branch: str
    name: str  # Of the worktree, which is new for each time that the task is opened.
    port: int = 0
    base: str = ""  # Empty until the worktree is there.
    scripts: Scripts = Scripts()
    is_set_up: bool = False
    has_session: bool = False
    commit: str = ""  # Of the last result that the server counted.
    safe: str = ""  # The last commit that the repository is known to have.
    used_at: float = 0
    lease: int = 0  # Until the server has its result.
    title: str = ""
    is_contested: bool = False
    previews: tuple[Registration, ...] = ()
    ending: TaskEnded | None = None  # Once the agent has finished.
    is_pushing: bool = False  # The push of that ending has begun, and is not known to have ended.


def tasks_folder(home: Path) -> Path:
    return worker_folder(home) / "tasks"


def saved_records(home: Path) -> list[Record]:
    records = []
    for file in tasks_folder(home).glob("*/task.json"):
        try:
            records.append(msgspec.json.decode(file.read_bytes(), type=Record))
        except (OSError, ValueError) as error:
            log.warning("Cannot read %s (%s), so its task is left as it is.", file, error)
    return records


class OpenTask:
    def __init__(self, connection: Connection, record: Record, link: Link, changed: Callable[[], None]) -> None:
        self.id = record.id
        self.record = record
        courier = RemoteClone(repository_folder(connection.home, record.repo) / f"{record.id}.git", record.repo)
        self.worktree = Worktree(courier, worktrees_folder(connection.home) / record.name, record.branch)
        self.folder = self.worktree.path
        self.state = tasks_folder(connection.home) / record.name  # For files that go when the task is closed.
        self.terminals = 0  # That are attached.
        self.previews: tuple[Preview, ...] = ()
        self.agent_pid = 0  # Of our own engine, while it runs.
        self.attachments = AsyncExitStack()  # Unwound when the task is closed or the worker exits.
        self.used_at = record.used_at or time.time()
        self._connection = connection
        self._link = link
        self._changed = changed
        self._ports: Ports | None = None
        self._access: Access | None = None

    @property
    def is_ready(self) -> bool:
        """Its worktree is there."""
        return bool(self.record.base)

    @property
    def port(self) -> int:
        """The first of its ten."""
        self._ports = self._ports or Ports(self.record.port)
        return self._ports.first

    @property
    def access(self) -> Access | None:
        """Its terminal and previews. Windows has neither."""
        if not self._access and sys.platform != "win32":
            self._access = Access(self, self._connection.home)
            self.attachments.callback(setattr, self, "_access", None)
            self.attachments.push_async_callback(self._access.aclose)
        return self._access

    @property
    def environment(self) -> dict[str, str]:
        """For all that runs in the task. It holds no token."""
        inherited = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        return inherited | {
            "TIANSHU_HOME": str(self._connection.home),
            "TIANSHU_TASK": self.id,
            "TIANSHU_PORT": str(self.port),
            OBJECTS_VARIABLE: str(self.worktree.clone.path.with_name(CACHE) / "objects"),
            "PWD": str(self.folder),
            "GIT_TERMINAL_PROMPT": "0",
            **identity_variables(),
            **(self.access.variables if self.access else {}),
        }

    def can_go_on(self, lease: Lease) -> bool:
        """Not if it has gone on elsewhere, or if its first prompt was cut short and is to begin again."""
        begins_again = lease.is_contested and self.record.lease and not lease.commit
        return self.is_ready and self.record.commit == lease.commit and self.folder.is_dir() and not begins_again

    def changed(self) -> None:
        """Call it after setting `terminals` or `previews`. It counts as a use."""
        self.used_at = time.time()
        self._changed()

    def save(self, **changes: Any) -> None:
        """The changes hold in memory even if it raises."""
        self.record = replace(self.record, used_at=self.used_at, **changes)
        write_private(self.state / "task.json", dumps(self.record))

    def start_script(self, text: str) -> Script:
        script = Script(text, self.folder, self.environment)
        self.attachments.push_async_callback(script.stop)
        return script

    def restore_previews(self) -> None:
        """Unless its ports have gone to another task, whose servers those would show."""
        if self.record.previews and self.port == self.record.port and self.access:
            self.access.previews.restore(self.record.previews)

    def start_run_script(self) -> None:
        if self._connection.scripts and (text := self.record.scripts.run):
            watching = asyncio.create_task(self._tell_failure("run", self.start_script(text)))
            self.attachments.callback(watching.cancel)

    async def suspend(self) -> None:
        """Ends all that runs, and keeps the files."""
        await self.attachments.aclose()
        if self._ports:
            self._ports.close()
            self._ports = None

    async def close(self) -> None:
        await self.attachments.aclose()
        try:
            await self._tell_of_uncounted_push()
            holds_work = self.is_ready and await self.worktree.holds_work(self.record.safe)
            await self._clean_up()
            if holds_work:
                os.utime(self.folder)  # It is kept for a time from now.
                log.info("Task %s is closed. %s is kept, for work that exists nowhere else.", self.id, self.folder)
            else:
                await leftovers.remove(self._connection.home, self.worktree)
                log.info("Task %s is closed.", self.id)
            shutil.rmtree(self.state, ignore_errors=True)
        except (TianshuError, OSError) as error:
            log.warning("Cannot close task %s: %s", self.id, error)
        finally:
            await self.suspend()

    async def _tell_of_uncounted_push(self) -> None:
        ending, branch = self.record.ending, self.record.branch
        if ending and self.record.is_pushing:
            text = f"The branch {branch} may have been pushed: its push was cut off. Look for it in the repository."
            await self._warn(text, TaskEnded("cancelled"))
        elif ending and ending.pushed:
            diff = await diff_between(self.worktree.clone, ending.base, ending.commit)
            result = TaskEnded("cancelled", base=ending.base, commit=ending.commit, pushed=True, diff=diff)
            await self._warn(f"The branch {branch} was pushed before the task could be stopped.", result)

    async def _clean_up(self) -> None:
        if self._connection.scripts and self.is_ready and (text := self.record.scripts.cleanup):
            try:
                await asyncio.wait_for(self._tell_failure("cleanup", self.start_script(text)), CLEANUP_SECONDS)
            except TimeoutError:
                await self._warn(f"The cleanup script was stopped after {CLEANUP_SECONDS // 60} min.")
            await self.attachments.aclose()

    async def _tell_failure(self, name: str, script: Script) -> None:
        if status := await script.status():
            await self._warn(f"The {name} script exited with {status}:\n{script.output[-2000:]}")

    async def _warn(self, text: str, if_cancelled: TaskEnded | None = None) -> None:
        log.warning("Task %s: %s", self.id, text)
        await self._link.warn(self.id, Complaint(text, if_cancelled))
