"""Keeps track of the commands that run in the background."""

import asyncio
import time
from collections.abc import Callable

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Output
from tianshu_tui.workspace.shell.report import piped_notes, run_state, survivor_notes, with_notes
from tianshu_tui.workspace.shell.run import CommandRun

MAX_RUNNING = 32
_MAX_ENDED_LISTED = 5
_TITLE_CHARACTERS = 60
_QUIET_SECONDS = 0.2


class BackgroundJob(Value):
    number: int
    title: str
    run: CommandRun


class BackgroundJobs:
    def __init__(self, explain: Callable[[CommandRun, str], list[str]]) -> None:
        self._explain = explain
        self.on_change: Callable[[], None] = lambda: None  # It is called when a job begins or ends.
        self._jobs: list[BackgroundJob] = []

    def running(self) -> int:
        return sum(not job.run.ended.is_set() for job in self._jobs)

    def check_limit(self) -> None:
        if self.running() >= MAX_RUNNING:
            raise ToolError(f"{MAX_RUNNING} jobs are running, which is the limit. Stop one first.")

    def add(self, command: str, run: CommandRun) -> int:
        title = one_line(command)
        if len(title) > _TITLE_CHARACTERS:
            title = title[:_TITLE_CHARACTERS] + "…"
        self._jobs.append(BackgroundJob(len(self._jobs) + 1, title, run))
        run.on_end.append(lambda: self.on_change())
        self.on_change()
        return len(self._jobs)

    def listed(self) -> list[BackgroundJob]:
        """Every running job, and the latest of the others."""
        ended = [job.number for job in self._jobs if job.run.ended.is_set()]
        forgotten = set(ended[:-_MAX_ENDED_LISTED])
        return [job for job in self._jobs if job.number not in forgotten]

    def listing(self) -> str:
        return "\n".join(f"job {job.number} ({run_state(job.run)}): {job.title}" for job in self.listed())

    async def read(self, number: int, wait_s: float = 0, *, until_exit: bool = False) -> Output:
        """Returns the job's output since the last read."""
        run = self.find(number)
        run.watched = True
        try:
            await _wait_for_output(run, wait_s, until_exit)
        finally:
            run.watched = False
        status = run_state(run)
        note = "waiting for input, which a job cannot get" if status == "running" and run.blocked_on_input else status
        failed = status not in ("running", "stopped", "ended", "exit 0") or bool(run.piped_failure)
        text = await run.take_text()
        notes = [f"job {number}: {note}", *piped_notes(run), *survivor_notes(run), *self._explain(run, text)]
        if run.outlasted.is_set() and run.left_children and status == "running":
            notes.append(f"Its shell ended with exit {run.status}, and left programs running.")
        code = run.status if status.startswith("exit") else None
        return Output(
            with_notes(text, notes), status, failed, exit_code=code, piped_codes=run.script.piped_codes, job=number
        )

    async def stop(self, number: int) -> Output:
        run = self.find(number)
        run.stop()
        await run.ended.wait()
        return await self.read(number)

    def find(self, number: int) -> CommandRun:
        if not 1 <= number <= len(self._jobs):
            raise ToolError(f"There is no job {number}. {self.listing() or 'Jobs end when Tianshu exits.'}")
        return self._jobs[number - 1].run


async def _wait_for_output(run: CommandRun, seconds: float, until_exit: bool) -> None:
    deadline = time.monotonic() + seconds
    run.blocked_on_input &= not seconds
    while not (run.ended.is_set() or run.blocked_on_input) and time.monotonic() < deadline:
        if run.has_new_output and not until_exit:  # Output comes in bursts, and each read costs a request.
            deadline = min(deadline, time.monotonic() + _QUIET_SECONDS)
        await asyncio.sleep(0.02)
