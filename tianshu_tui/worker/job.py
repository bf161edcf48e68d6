"""One lease, from its arrival until the server has its result."""

import asyncio
import errno
import logging
import time
from contextlib import suppress

from msgspec.structs import replace

from tianshu_tui.base.cancellation import first_of, raise_if_cancelled, stop
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Event
from tianshu_tui.protocol.ops import Interrupt, Prompt
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.protocol.workers import Forwarded, Lease, Report
from tianshu_tui.worker.briefing import with_earlier
from tianshu_tui.worker.caches import Caches
from tianshu_tui.worker.connection import Connection
from tianshu_tui.worker.engines import Engines
from tianshu_tui.worker.link import Link
from tianshu_tui.worker.narrator import Narrator
from tianshu_tui.worker.opening import check_out, set_up
from tianshu_tui.worker.outbox import Outbox
from tianshu_tui.worker.publishing import Occasion, publish
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.worker.tunables import Tunables
from tianshu_tui.worker.turn import Turn

TITLE_CHARACTERS = 72
PUSH_SECONDS = 10  # For one that is under way when the job is stopped.

log = logging.getLogger(__name__)


class Workshop(Value):
    """What all of a worker's jobs share."""

    connection: Connection
    tunables: Tunables
    link: Link
    engines: Engines
    caches: Caches


class Job:
    def __init__(self, shop: Workshop, task: OpenTask, lease: Lease | None) -> None:
        """Without a `lease`, it finishes the one whose agent had finished when the worker last ended."""
        self.number = lease.number if lease else task.record.lease
        self.ops_seen = lease.ops_seen if lease else 0
        self.outbox = Outbox(task.state / "outbox.jsonl", self.number)
        self._shop = shop
        self._task = task
        self._lease = lease
        self._narrator = Narrator(self.outbox.put)
        self._turn: Turn | None = None
        self._early: list[Forwarded] = []
        self._steers: list[int] = []  # The numbers of the prompts that came during the lease.
        self._stop_reason: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def is_waiting(self) -> bool:
        """For its owner."""
        return bool(self._turn and self._turn.requests)

    def forward(self, forwarded: Forwarded) -> None:
        if forwarded.number <= self.ops_seen:
            return
        self.ops_seen = forwarded.number
        if isinstance(forwarded.op, Prompt):
            self._steers.append(forwarded.number)
        if self._turn:
            self._turn.submit(forwarded.op)
        elif isinstance(forwarded.op, Interrupt):
            self._stop("The task was interrupted before its agent began.")
        else:
            self._early.append(forwarded)

    async def run(self) -> None:
        """Raises `LeaseLost`."""
        await first_of(self._produce(), self.outbox.deliver(self._send))
        record = self._task.record
        result = record.ending or TaskEnded("failed")
        safe = result.commit if result.pushed else record.safe
        with suppress(OSError):
            self._task.save(lease=0, ending=None, commit=result.commit or record.commit, safe=safe)
            self.outbox.discard()
        log.info("Task %s: %s.", record.id, result.state)

    async def _produce(self) -> None:
        if not self.outbox.has_result:
            ending = await (self._work(self._lease) if self._lease else self._take_up())
            await self._see_out(asyncio.create_task(self._conclude(ending)))
        await asyncio.Future()  # Until the result is delivered.

    async def _see_out(self, concluding: asyncio.Task[None]) -> None:
        """A push that is cut off may land all the same. Only by letting it end is that known."""
        try:
            await asyncio.wait([concluding])
        finally:
            if self._task.record.is_pushing:
                await asyncio.wait([concluding], timeout=PUSH_SECONDS)
            await stop(concluding)
            if not concluding.cancelled():
                concluding.result()

    async def _conclude(self, ending: TaskEnded) -> None:
        if ending.base:
            ending = await self._published(ending)
            self._note(ending)
        self.outbox.put(ending)

    async def _take_up(self) -> TaskEnded:
        self._task.worktree.courier.url = await self._shop.link.repository(self._task.id, self.number)
        assert self._task.record.ending
        return self._task.record.ending

    async def _work(self, lease: Lease) -> TaskEnded:
        """The ending has a `base` if the agent began, and so may have changed something."""
        try:
            await first_of(self._converse(lease), self._until_stopped())
            error = self._turn.error if self._turn else ""
        except (TianshuError, OSError) as failure:
            error = _explained(failure)
        except Exception as failure:
            log.exception("Task %s met a fault.", lease.task)
            error = f"The worker met a fault of its own: {failure!r}. Please report this."
        raise_if_cancelled()
        self._narrator.flush()
        if error and self._turn:
            self._shop.engines.doubt(lease.request.agent)
        turn, self._turn = self._turn, None
        # A prompt that came too late for the agent is left to the server, which queues the task again.
        untaken = self._steers[max(0, turn.prompts_taken - 1) if turn else 0 :]
        ending = TaskEnded("failed" if error else "done", error=error)
        ending = replace(ending, ops_seen=untaken[0] - 1 if untaken else self.ops_seen)
        ending = replace(ending, answer=turn.answer, base=self._task.record.base) if turn else ending
        self._task.used_at = time.time()
        # A restart goes on from the note. So first, what it would build on must outlast a crash of the machine.
        self.outbox.sync()
        if turn:
            await self._task.worktree.sync()
        self._note(ending)
        return ending

    async def _converse(self, lease: Lease) -> None:
        shop, task = self._shop, self._task
        title = lease.request.prompt.strip().partition("\n")[0][:TITLE_CHARACTERS]
        task.worktree.courier.url = lease.request.repo
        task.save(lease=lease.number, title=title, is_contested=lease.is_contested, ending=None)
        async with shop.engines.starting(task, lease):
            await self._prepare(lease)
            engine = shop.engines.for_lease(task, lease)
        text = with_earlier(() if shop.engines.has_session(task, lease) else lease.earlier, lease.request.prompt)
        self._turn = turn = Turn(engine, self._tell, shop.tunables, lambda: bool(shop.link.stall))
        turn.submit(Prompt(text))
        for forwarded in self._early:
            turn.submit(forwarded.op)
        task.save(has_session=True)
        await turn.run()

    async def _prepare(self, lease: Lease) -> None:
        shop, task = self._shop, self._task
        await check_out(task, lease, shop.caches, scripts=shop.connection.scripts)
        task.changed()
        try:
            await asyncio.wait_for(
                set_up(task, self._tell, scripts=shop.connection.scripts), shop.tunables.runtime_seconds
            )
        except TimeoutError:
            raise TianshuError("The setup script never ended. Move what keeps running to the run script.") from None

    async def _published(self, ending: TaskEnded) -> TaskEnded:
        record = self._task.record
        occasion = Occasion(record.title, record.used_at, record.commit, record.is_contested)
        try:
            return await publish(self._task.worktree, ending, occasion, self._confirm)
        except (TianshuError, OSError) as failure:
            kept = f"The work could not be committed, and is kept in {self._task.folder} on the worker."
            return replace(ending, state="failed", error=f"{ending.error}\n{kept} {_explained(failure)}".strip())

    def _note(self, ending: TaskEnded) -> None:
        with suppress(OSError):  # On a full disk it is still delivered, from memory.
            self._task.save(ending=replace(ending, diff=""), is_pushing=False)

    def _tell(self, event: Event) -> None:
        self._narrator.tell(event)
        if self.outbox.failure:
            self._stop(_explained(self.outbox.failure))

    def _stop(self, reason: str) -> None:
        if not self._stop_reason.done():
            self._stop_reason.set_result(reason)

    async def _until_stopped(self) -> None:
        raise TianshuError(await asyncio.shield(self._stop_reason))

    async def _confirm(self) -> None:
        await self._send(Report(self.number, 1))
        with suppress(OSError):
            self._task.save(is_pushing=True)

    async def _send(self, report: Report) -> None:
        await self._shop.link.report(self._task.id, report)


def _explained(failure: Exception) -> str:
    if not isinstance(failure, OSError):
        return str(failure)
    if failure.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The worker cannot write to its disk: {failure.strerror}. Free some space, and ask again."
    return f"The worker's system reports: {failure}. Mend that on the worker, and ask again."
