"""Runs one lease, from its arrival until the server has its result."""

import asyncio
import errno
import logging
import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from tianshu_tui.base.cancellation import cancel_and_wait, raise_if_cancelled, run_until_first_ends, with_timeout
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Event
from tianshu_tui.protocol.ops import Interrupt, Prompt
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.protocol.workers import EventBatch, ForwardedOp, Lease
from tianshu_tui.worker.checkout import check_out, set_up
from tianshu_tui.worker.client import WorkerClient
from tianshu_tui.worker.clone_cache import CloneCache
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.engines import Engines
from tianshu_tui.worker.event_filter import EventFilter
from tianshu_tui.worker.instructions import with_history
from tianshu_tui.worker.outbox import Outbox
from tianshu_tui.worker.publishing import CommitDetails, publish
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.worker.tunables import Tunables
from tianshu_tui.worker.turn import Turn

TITLE_CHARACTERS = 72
PUSH_TITLE = "Save the changes in the worktree"
PUSH_SECONDS = 10  # How long a stopped job waits for a push that is under way.

log = logging.getLogger(__name__)


class JobContext(Value):
    """What all of a worker's jobs share."""

    connection: WorkerConnection
    tunables: Tunables
    client: WorkerClient
    engines: Engines
    cache: CloneCache


class TaskJob:
    def __init__(self, context: JobContext, task: OpenTask, lease: Lease | None) -> None:
        """Without a `lease`, the job delivers the result that the agent had reached when the worker last exited."""
        self.number = lease.number if lease else task.record.lease
        self.ops_seen = lease.ops_seen if lease else 0
        self.outbox = Outbox(task.state_folder / "outbox.jsonl", self.number)
        self._context = context
        self._task = task
        self._lease = lease
        self._send = partial(context.client.report, task.id)
        self._event_filter = EventFilter(self.outbox.put)
        self._turn: Turn | None = None
        self._early_ops: list[ForwardedOp] = []
        self._typed = ""  # The prompt to show for the next user message, if the agent is given more than that.
        self._steering_prompts: list[int] = []  # The numbers of the prompts that came during the lease.
        self._stop_reason: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @property
    def is_waiting(self) -> bool:
        """Whether the agent is waiting for the task's owner to answer."""
        return bool(self._turn and self._turn.requests)

    def forward(self, forwarded: ForwardedOp) -> None:
        if forwarded.number <= self.ops_seen:
            return
        self.ops_seen = forwarded.number
        if isinstance(forwarded.op, Prompt):
            self._steering_prompts.append(forwarded.number)
        if self._turn:
            self._turn.submit(forwarded.op)
        elif isinstance(forwarded.op, Interrupt):
            self._stop("The task was interrupted before its agent began.")
        else:
            self._early_ops.append(forwarded)

    async def run(self) -> None:
        """Raises `LeaseLost`."""
        await run_until_first_ends(self._produce_result(), self.outbox.deliver(self._send))
        record = self._task.record
        result = record.ending or TaskEnded("failed")
        safe = result.commit if result.pushed else record.safe
        with suppress(OSError):
            self._task.save(lease=0, ending=None, commit=result.commit or record.commit, safe=safe)
            self.outbox.discard()
        log.info("Task %s: %s.", record.id, result.state)

    async def _produce_result(self) -> None:
        if not self.outbox.has_result:
            ending = await (self._run_agent(self._lease) if self._lease else self._resume_saved_result())
            await self._wait_for_publishing(asyncio.create_task(self._publish_and_report(ending)))
        await asyncio.Future()  # `run` cancels this once the result is delivered.

    async def _wait_for_publishing(self, publishing: asyncio.Task[None]) -> None:
        """An interrupted push may still succeed, so it is given time to end and make its outcome known."""
        try:
            await asyncio.wait([publishing])
        finally:
            if self._task.record.is_pushing:
                await asyncio.wait([publishing], timeout=PUSH_SECONDS)
            await cancel_and_wait(publishing)
            if not publishing.cancelled():
                publishing.result()

    async def _publish_and_report(self, ending: TaskEnded) -> None:
        if ending.base:
            ending = await self._publish(ending)
            self._save_result(ending)
        self.outbox.put(ending)

    async def _resume_saved_result(self) -> TaskEnded:
        self._task.worktree.transfer_clone.url = await self._context.client.repository(self._task.id, self.number)
        assert self._task.record.ending
        return self._task.record.ending

    async def _run_agent(self, lease: Lease) -> TaskEnded:
        """The result has a `base` if there may be something to publish."""
        try:
            await run_until_first_ends(self._run_turn(lease), self._raise_when_stopped())
            error = self._turn.error if self._turn else ""
        except (TianshuError, OSError) as failure:
            error = _error_message(failure)
        except Exception as failure:
            log.exception("Task %s met a fault.", lease.task)
            error = f"The worker met a fault of its own: {failure!r}. Please report this."
        raise_if_cancelled()
        self._event_filter.flush()
        if error and self._turn:
            self._context.engines.recheck(lease.request.agent)
        turn, self._turn = self._turn, None
        # A prompt that came too late for the agent is left to the server, which queues the task again.
        untaken = self._steering_prompts[max(0, turn.prompts_taken - 1) if turn else 0 :]
        ending = TaskEnded("failed" if error else "done", error=error)
        ending = replace(ending, ops_seen=untaken[0] - 1 if untaken else self.ops_seen)
        if turn or (lease.only_pushes and not error):
            ending = replace(ending, answer=turn.answer if turn else "", base=self._task.record.base)
        self._task.used_at = time.time()
        # A restart resumes from the saved result, so the events and files behind it must reach the disk first.
        self.outbox.sync()
        if ending.base:
            await self._task.worktree.sync()
        self._save_result(ending)
        return ending

    async def _run_turn(self, lease: Lease) -> None:
        context, task = self._context, self._task
        title = PUSH_TITLE if lease.only_pushes else lease.request.prompt.strip().partition("\n")[0][:TITLE_CHARACTERS]
        task.worktree.transfer_clone.url = lease.request.repo
        task.save(lease=lease.number, title=title, is_contested=lease.is_contested, ending=None)
        if lease.only_pushes:
            await check_out(task, lease, context.cache, self._emit, scripts=context.connection.scripts)
            return
        async with context.engines.starting(task, lease):
            await self._prepare(lease)
            engine = context.engines.for_lease(task, lease)
        text = with_history(() if context.engines.has_session(task, lease) else lease.earlier, lease.request.prompt)
        self._typed = "" if text == lease.request.prompt else lease.request.prompt
        self._turn = turn = Turn(engine, self._emit, context.tunables, lambda: bool(context.client.stall))
        turn.submit(Prompt(text))
        for forwarded in self._early_ops:
            turn.submit(forwarded.op)
        task.save(has_session=True)
        await turn.run()

    async def _prepare(self, lease: Lease) -> None:
        context, task = self._context, self._task
        await check_out(task, lease, context.cache, self._emit, scripts=context.connection.scripts)
        task.mark_changed()
        try:
            await with_timeout(
                set_up(task, self._emit, scripts=context.connection.scripts), context.tunables.runtime_seconds
            )
        except TimeoutError:
            raise TianshuError("The setup script never ended. Move what keeps running to the run script.") from None

    async def _publish(self, ending: TaskEnded) -> TaskEnded:
        record = self._task.record
        details = CommitDetails(record.title, record.used_at, record.commit, record.is_contested)
        try:
            return await publish(self._task.worktree, ending, details, self._confirm_lease)
        except (TianshuError, OSError) as failure:
            kept = f"The work could not be committed, and is kept in {self._task.folder} on the worker."
            return ending.with_push_error(f"{kept} {_error_message(failure)}")

    def _save_result(self, ending: TaskEnded) -> None:
        with suppress(OSError):  # On a full disk the result is still delivered, from memory.
            self._task.save(ending=replace(ending, diff=""), is_pushing=False)

    def _emit(self, event: Event) -> None:
        if self._typed and isinstance(event, UserMessage):
            event, self._typed = replace(event, text=self._typed), ""
        self._event_filter.put(event)
        if self.outbox.failure:
            self._stop(_error_message(self.outbox.failure))

    def _stop(self, reason: str) -> None:
        if not self._stop_reason.done():
            self._stop_reason.set_result(reason)

    async def _raise_when_stopped(self) -> None:
        raise TianshuError(await asyncio.shield(self._stop_reason))

    async def _confirm_lease(self) -> None:
        await self._send(EventBatch(self.number, 1))
        with suppress(OSError):
            self._task.save(is_pushing=True)


def _error_message(failure: Exception) -> str:
    if not isinstance(failure, OSError):
        return str(failure)
    if failure.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The worker cannot write to its disk: {failure.strerror}. Free some space, and ask again."
    return f"The worker's system reports: {failure}. Mend that on the worker, and ask again."
