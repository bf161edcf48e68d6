"""Commands that go on in the background."""

import asyncio
import time
from collections.abc import Callable

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Output
from tianshu_tui.workspace.shell.report import state, survivors, with_notes
from tianshu_tui.workspace.shell.run import Run

MOST_RUNNING = 32
_ENDED_LISTED = 5
_TITLE_CHARACTERS = 60
_QUIET_SECONDS = 0.2


class Job(Value):
    number: int
    title: str
    run: Run


class Jobs:
    def __init__(self, explain: Callable[[Run, str], list[str]]) -> None:
        self._explain = explain
        self._jobs: list[Job] = []

    def running(self) -> int:
        return sum(not job.run.ended.is_set() for job in self._jobs)

    def check_room(self) -> None:
        if self.running() >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} jobs are running, which is the limit. Stop one first.")

    def add(self, command: str, run: Run) -> int:
        title = one_line(command)
        if len(title) > _TITLE_CHARACTERS:
            title = title[:_TITLE_CHARACTERS] + "…"
        self._jobs.append(Job(len(self._jobs) + 1, title, run))
        return len(self._jobs)

    def listed(self) -> list[Job]:
        """Every running job, and the latest of the others."""
        ended = [job.number for job in self._jobs if job.run.ended.is_set()]
        forgotten = set(ended[:-_ENDED_LISTED])
        return [job for job in self._jobs if job.number not in forgotten]

    def listing(self) -> str:
        return "\n".join(f"job {job.number} ({state(job.run)}): {job.title}" for job in self.listed())

    async def read(self, number: int, wait_s: float = 0, *, until_exit: bool = False) -> Output:
        """What is new since the last look."""
        run = self.find(number)
        run.watched = True
        try:
            await _await_news(run, wait_s, until_exit)
        finally:
            run.watched = False
        now = state(run)
        note = "waiting for input, which a job cannot get" if now == "running" and run.blocked_on_input else now
        failed = now not in ("running", "stopped", "ended", "exit 0")
        text = await run.take_text()
        notes = [f"job {number}: {note}", *survivors(run), *self._explain(run, text)]
        code = run.status if now.startswith("exit") else None
        return Output(with_notes(text, notes), now, failed, exit_code=code, job=number)

    async def stop(self, number: int) -> Output:
        run = self.find(number)
        run.stop()
        await run.ended.wait()
        return await self.read(number)

    def find(self, number: int) -> Run:
        if not 1 <= number <= len(self._jobs):
            raise ToolError(f"There is no job {number}. {self.listing() or 'Jobs end when Tianshu exits.'}")
        return self._jobs[number - 1].run


async def _await_news(run: Run, seconds: float, until_exit: bool) -> None:
    deadline = time.monotonic() + seconds
    run.blocked_on_input &= not seconds
    while not (run.ended.is_set() or run.blocked_on_input) and time.monotonic() < deadline:
        if run.has_news and not until_exit:  # Output comes in bursts, and another look costs a request.
            deadline = min(deadline, time.monotonic() + _QUIET_SECONDS)
        await asyncio.sleep(0.02)
