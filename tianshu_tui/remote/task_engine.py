"""An engine that shows a task running on a worker, and sends the user's input to it."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from msgspec.structs import replace

from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.presentation.prompt_syntax import is_user_command
from tianshu_tui.prompt.diff_comments import comments_prompt
from tianshu_tui.protocol.drafting import Complete, Completed, Completion, NothingWaited, PasteImage, TakeBack
from tianshu_tui.protocol.entries import Entry, Reply, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import (
    Announced,
    BecameBusy,
    BecameIdle,
    DiffOffered,
    EngineClosed,
    Event,
    PromptReturned,
    RequestWithdrawn,
    SessionOpened,
    StatusChanged,
)
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.protocol.ops import (
    Answer,
    Approve,
    BrowseRewind,
    CycleMode,
    Interrupt,
    Op,
    OpenPanel,
    Prompt,
    Quit,
    SettleDiff,
)
from tianshu_tui.protocol.tasks import Task, TaskBegan, TaskEnded, TaskEvent
from tianshu_tui.providers.backoff import Unreachable
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.task_client import TaskClient, UserRequest, unanswered
from tianshu_tui.remote.task_text import format_end, format_start, format_task

QUIT_TIMEOUT_SECONDS = 5

COMMANDS = {
    "/diff": "Go through the task's changes, and comment on them",
    "/status": "Show its state, worker and branch",
    "/help": "List these commands",
    "/exit": "Leave. The task goes on",
}
_UNSUPPORTED: dict[type, str] = {
    BrowseRewind: "A task cannot be rewound. Ask the agent to undo its change, or use git on the branch.",
    OpenPanel: "A task has no cockpit. /status shows its state.",
    CycleMode: "A task's mode is fixed: it edits freely, and asks you about the rest.",
    PasteImage: "A task takes no images. Commit the file to the repository, and name it.",
}


class TaskEngine:
    def __init__(self, server: ServerClient, task: Task) -> None:
        self._client = TaskClient(server, lambda text: self._emit(Announced(text, "warning")))
        self._task = task
        self._ops: asyncio.Queue[Op] = asyncio.Queue()
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._emit = self._events.put_nowait
        self._requests: list[UserRequest] = []
        self._hunks: tuple[Hunk, ...] = ()
        self._is_mid_turn = False
        self._turn_reason = ""  # Why the last turn ended, which the transcript shows already.

    def submit(self, op: Op) -> None:
        self._ops.put_nowait(op)
        if isinstance(op, Quit):  # What was sent before it still goes out, unless the server hangs.
            self._emit(EngineClosed())

    async def events(self) -> AsyncGenerator[Event, None]:
        running = [asyncio.create_task(self._watch()), asyncio.create_task(self._handle_ops())]
        for work in running:
            work.add_done_callback(lambda _: self._emit(EngineClosed()))
        try:
            while not isinstance(event := await self._events.get(), EngineClosed):
                yield event
            done, _ = await asyncio.wait(running, timeout=QUIT_TIMEOUT_SECONDS, return_when="FIRST_COMPLETED")
            for work in done:
                work.result()
        except TianshuError as error:
            event = EngineClosed(error=str(error))
        finally:
            await cancel_and_wait(*running)
            await self._client.server.aclose()
        yield event

    async def _watch(self) -> None:
        past, seen = await self._client.history(self._task)
        self._replay(past)
        async with aclosing(self._client.follow(self._task.id, seen)) as events:
            async for event in events:
                self._show(event)

    def _replay(self, past: list[TaskEvent]) -> None:
        """Finished steps are shown like a resumed session: all at once, with no dialog and no notification."""
        settled = [n for n, event in enumerate(past, 1) if isinstance(event, Reply | ToolResult | TurnEnded)]
        finished, rest = past[: (end := max(settled, default=0))], past[end:]
        history = tuple(event for event in finished if isinstance(event, Entry))
        self._emit(SessionOpened("", self._task.repo, history, is_task=True))
        for status in [event for event in finished if isinstance(event, StatusChanged)][-1:]:
            self._show(status)
        if self._task.state in ("running", "waiting"):
            self._emit(BecameBusy())
        if finished:
            self._track_turn(finished[-1])
        for event in [*(event for event in rest if not isinstance(event, UserRequest)), *unanswered(past)]:
            self._show(event)
        if self._task.state == "queued":
            self._emit(Announced("The task is queued, and waits for a worker."))

    def _show(self, event: TaskEvent) -> None:
        before, self._requests = self._requests, unanswered([*self._requests, event])
        if not isinstance(event, TaskBegan | TaskEnded):
            if isinstance(event, UserMessage | TurnEnded):
                self._track_turn(event)
            # A worker may spend its owner's credit, but cannot see it.
            self._emit(replace(event, account="") if isinstance(event, StatusChanged) else event)
            return
        for request in before:
            self._emit(RequestWithdrawn(request.request_id))
        if self._is_mid_turn:
            self._show(TurnEnded("interrupted"))
        if isinstance(event, TaskBegan):
            self._emit(Announced(format_start(event)))
            self._emit(BecameBusy())
        else:
            result = replace(event, error="") if event.error == self._turn_reason else event
            self._emit(Announced(format_end(result, self._task.branch), "error" if event.error else "info"))
            self._emit(BecameIdle())
        self._turn_reason = ""

    def _track_turn(self, event: TaskEvent) -> None:
        self._is_mid_turn = not isinstance(event, TurnEnded)
        self._turn_reason = event.reason if isinstance(event, TurnEnded) else ""

    async def _handle_ops(self) -> None:
        while not isinstance(op := await self._ops.get(), Quit):
            try:
                await self._handle(op)
            except TianshuError as error:
                self._emit(Announced(str(error), "error"))
                self._restore_input(op, error)

    async def _handle(self, op: Op) -> None:
        match op:
            case Prompt(text) if is_user_command(text):
                raise TianshuError("A ! command cannot run on a task. Use the Terminal tab on the task's page.")
            case Prompt(text) if re.match(r"/[\w:-]+(\s|$)", text):
                await self._run_command(text.split()[0])
            case Prompt() | Approve() | Answer() | Interrupt():
                await self._client.submit(self._task.id, op)
            case SettleDiff(_, remarks) if comments := comments_prompt(self._hunks, remarks):
                self.submit(comments)
            case Complete(kind, query):
                names = [name for name in COMMANDS if kind == "command" and name.startswith(f"/{query}")]
                found = (Completion(name, note=COMMANDS[name], written=f"{name} ", runs=True) for name in names)
                self._emit(Completed(op, tuple(found)))
            case TakeBack():
                self._emit(NothingWaited())
            case _ if type(op) in _UNSUPPORTED:
                self._emit(Announced(_UNSUPPORTED[type(op)]))

    def _restore_input(self, op: Op, error: TianshuError) -> None:
        """Hands a failed prompt or answer back to the user. It is not resent, because it may have arrived."""
        if isinstance(op, Prompt) and not op.text.startswith("/"):
            self._emit(PromptReturned(op.text))
        elif isinstance(op, Approve | Answer) and isinstance(error, Unreachable):
            for request in self._requests:
                if request.request_id == op.request_id:
                    self._emit(request)

    async def _run_command(self, command: str) -> None:
        match command:
            case "/exit" | "/quit":
                self.submit(Quit())
            case "/help":
                self._emit(Announced("\n".join(f"{name:9}{about}" for name, about in COMMANDS.items()), "output"))
            case "/status":
                task = await self._client.get(self._task.id)
                self._emit(Announced(format_task(task, self._client.server.url), "output"))
            case "/diff":
                diff = await self._client.work_so_far(await self._client.get(self._task.id))
                self._hunks = tuple(_parse_hunks(diff))
                if self._hunks:
                    self._emit(DiffOffered("diff", f"Changes on {self._task.branch}", self._hunks))
                else:
                    self._emit(Announced("No changes so far."))
            case _:
                raise TianshuError(f"{command} does not work on a task. These do: {', '.join(COMMANDS)}.")


def _parse_hunks(diff: str) -> Iterator[Hunk]:
    for part in re.split(r"(?m)^diff --git ", diff)[1:]:
        head, *hunks = re.split(r"(?m)^(?=@@ -\d[\d,]* \+\d[\d,]* @@)", part)
        name = re.search(r'(?m)^\+\+\+ "?b/(.*?)"?\t?$', head) or re.match(r'.* "?b/(.*?)"?\n', head)
        note = re.search(r"(?m)^(new file|deleted file|rename from .*|new mode|Binary files)", head)
        for text in hunks or [""]:
            about = note[0] if note else "" if text else "no lines to show"
            yield Hunk(name[1] if name else "", text, about, revertible=False)
