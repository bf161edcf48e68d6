"""The client of a server's task API."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from typing import TypeVar
from urllib.parse import urlencode

from msgspec import DecodeError
from msgspec.json import Decoder

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.network.client import httpx
from tianshu_tui.protocol import events
from tianshu_tui.protocol.entries import Entry
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import ApprovalRequested, QuestionAsked, RequestWithdrawn
from tianshu_tui.protocol.tasks import Task, TaskBegan, TaskEnded, TaskEvent, TaskOp, TaskRequest, TaskSummary
from tianshu_tui.protocol.workers import WorkerSummary
from tianshu_tui.providers.backoff import retry_until_reachable
from tianshu_tui.providers.sse import EventSplitter
from tianshu_tui.remote.account import ServerRefused, decode_response
from tianshu_tui.remote.client import ServerClient

T = TypeVar("T")
UserRequest = ApprovalRequested | QuestionAsked

RETRY_SECONDS = 1

# Only these events are accepted. The others control a front end, which a worker must not do.
_EVENT_DECODER: Decoder[TaskEvent] = Decoder(
    Entry
    | UserRequest
    | RequestWithdrawn
    | TaskBegan
    | TaskEnded
    | events.StatusChanged
    | events.TextStreamed
    | events.ThinkingStreamed
    | events.RetryScheduled
    | events.ToolStarted
    | events.ToolProgressed
    | events.TerminalPrinted
    | events.Announced
)


class TaskClient:
    def __init__(self, server: ServerClient, notify: Callable[[str], None]) -> None:
        """`notify` is called when the server goes away and when it is back."""
        self.server, self._notify = server, notify

    async def add(self, request: TaskRequest) -> Task:
        return decode_response(Task, (await self._call("POST", "tasks", request)).content, self.server.url)

    async def get(self, task_id: str) -> Task:
        return await self._get_json(Task, _path(task_id))

    async def work_so_far(self, task: Task) -> str:
        """Returns the task's diff. While the task is open, only its worker has the current one."""
        if (diff := await self.current_diff(task)) is None:
            self._notify("The worker did not show its files, so changes since the last result are left out.")
        return task.diff if diff is None else diff

    async def current_diff(self, task: Task) -> str | None:
        """Returns None if the task is open and its worker does not answer."""
        try:
            return await self._get_json(str, f"{_path(task.id)}/diff") if task.is_open else task.diff
        except TianshuError:
            return None

    async def latest(self, limit: int, before: str = "") -> list[TaskSummary]:
        query = urlencode({"limit": limit} | ({"before": before} if before else {}))
        return await self._get_json(list[TaskSummary], f"tasks?{query}")

    async def workers(self) -> list[WorkerSummary]:
        return await self._get_json(list[WorkerSummary], "workers")

    async def submit(self, task_id: str, op: TaskOp) -> None:
        await self._call("POST", f"{_path(task_id)}/ops", op)

    async def push(self, task_id: str) -> None:
        await self._call("POST", f"{_path(task_id)}/push")

    async def cancel(self, task_id: str) -> None:
        await self._call("POST", f"{_path(task_id)}/cancel")

    async def close(self, task_id: str) -> None:
        await self._call("POST", f"{_path(task_id)}/close")

    async def delete(self, task_id: str) -> None:
        await self._call("DELETE", _path(task_id))

    async def history(self, task: Task) -> tuple[list[TaskEvent], int]:
        """Returns the events so far, and the number of the last."""
        past: list[TaskEvent] = []
        seen = 0
        async with aclosing(self._batches(task.id, 0)) as batches:
            while seen < task.last_event:
                batch, seen = await anext(batches)
                past += batch
        return past, seen

    async def follow(self, task_id: str, after: int) -> AsyncGenerator[TaskEvent, None]:
        """Yields each later event once, however often the connection drops, until it is closed."""
        async with aclosing(self._batches(task_id, after)) as batches:
            async for batch, _ in batches:
                for event in batch:
                    yield event

    async def with_retries(self, attempt: Callable[[], Awaitable[T]]) -> T:
        return await retry_until_reachable(attempt, self._notify)

    async def _batches(self, task_id: str, seen: int) -> AsyncGenerator[tuple[list[TaskEvent], int], None]:
        def connect() -> Awaitable[httpx.Response]:
            return self._call("GET", f"{_path(task_id)}/events", after=seen)

        while True:
            splitter = EventSplitter()
            async with aclosing(await self.with_retries(connect)) as response:
                with suppress(httpx.RequestError):
                    async for chunk in response.aiter_bytes():
                        if batch := splitter.feed(chunk):
                            seen = int(splitter.last_id)
                            yield list(filter(None, map(_decode_event, batch))), seen
            await asyncio.sleep(RETRY_SECONDS)

    async def _get_json(self, kind: type[T], path: str) -> T:
        return decode_response(kind, (await self._call("GET", path)).content, self.server.url)

    async def _call(self, method: str, path: str, body: object = None, after: int | None = None) -> httpx.Response:
        """With `after`, the answer is a stream of the events that follow that one."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        content = None if body is None else dumps(body)
        response = await self.server.request(method, path, headers, content, stream=after is not None)
        if not response.is_success:
            refusal = ServerRefused(self.server.url, response)
            raise TianshuError(refusal.why) if response.status_code in (404, 409, 413, 422) else refusal
        return response


def unanswered(history: Iterable[TaskEvent]) -> list[UserRequest]:
    requests: dict[str, UserRequest] = {}
    for event in history:
        match event:
            case ApprovalRequested() | QuestionAsked():
                requests[event.request_id] = event
            case RequestWithdrawn():
                requests.pop(event.request_id, None)
            case TaskBegan() | TaskEnded():
                requests.clear()
    return list(requests.values())


def _path(task_id: str) -> str:
    if not (task_id.isascii() and task_id.strip().isalnum()):
        raise TianshuError(f"{task_id[:100]!r} is not a task's id. `tianshu task list` shows yours.")
    return f"tasks/{task_id.strip()}"


def _decode_event(data: bytes) -> TaskEvent | None:
    try:
        return _EVENT_DECODER.decode(data)
    except DecodeError:
        return None  # A newer worker may know more kinds.
