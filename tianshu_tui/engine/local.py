"""The engine that runs on the user's machine: ops come in, events go out."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Coroutine
from dataclasses import replace

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.engine.commands import router
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.drafting import Drafting
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.startup import start_up
from tianshu_tui.engine.workbench import Workbench
from tianshu_tui.prompt.tokens import tokens_in
from tianshu_tui.protocol.entries import Compacted, Reply, Spent, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import DemoWanted, TianshuError
from tianshu_tui.protocol.events import Announced, BecameBusy, BecameIdle, EngineClosed, Event, PromptReturned
from tianshu_tui.protocol.masking import Masker
from tianshu_tui.protocol.ops import (
    BrowseRewind,
    CycleMode,
    Interrupt,
    Op,
    OpenPanel,
    Prompt,
    Quit,
    ResizeTerminal,
    Response,
    SessionOp,
    TypeKeys,
)
from tianshu_tui.providers.connect import connect
from tianshu_tui.providers.models import Connect


class LocalEngine:
    def __init__(self, options: Options, connect: Connect = connect) -> None:
        self._options = options
        self._connect = connect
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._masker = Masker()
        self._dialogs = Dialogs(self._emit, options.attended)
        self._inbox = Inbox()
        self._bench: Workbench | None = None
        self._early_ops: list[SessionOp] = []
        self._drafting = Drafting()
        self._quitting = asyncio.Event()
        self._activity: asyncio.Task[None] | None = None
        self._asides: set[asyncio.Task[None]] = set()

    def submit(self, op: Op) -> None:
        if isinstance(op, Quit):
            self._quitting.set()
        elif isinstance(op, Response):
            self._dialogs.resolve(op)
        elif self._bench is None:
            self._early_ops.append(op)
        else:
            self._act_on(op, self._bench)

    async def events(self) -> AsyncGenerator[Event, None]:
        living = asyncio.create_task(self._live())
        try:
            while not isinstance(event := await self._events.get(), EngineClosed):
                yield event
            await living  # A fault of our own surfaces here, after the session has been saved.
            yield event
        finally:
            self._quitting.set()
            await asyncio.wait([living])

    def _act_on(self, op: SessionOp, bench: Workbench) -> None:
        match op:
            case Prompt():
                self._accept(op, bench)
            case Interrupt():
                if self._activity and (op.everything or not bench.services.shell.interrupt()):
                    _cancel_once(self._activity)
            case CycleMode():
                bench.set_mode(bench.services.permissions.mode.next)
            case ResizeTerminal():
                bench.services.shell.resize(op.columns, op.rows)
            case TypeKeys():
                bench.services.shell.type(op.keys)
            case BrowseRewind():
                self._aside(self._browse(op.name, bench))
            case OpenPanel():
                bench.cockpit.open(op.name)
            case _:
                self._drafting.act_on(op, bench)

    def _accept(self, prompt: Prompt, bench: Workbench) -> None:
        if (tokens := tokens_in(prompt.text)) > (window := bench.model.context_window):
            problem = f"The prompt has about {tokens:,} tokens, and the model's context window holds {window:,}."
            self._emit(Announced(f"{problem} Save it to a file, and name the file.", "error"))
            self._emit(PromptReturned(prompt.text))
            if not self._activity:
                self._emit(BecameIdle())
        elif not router.is_command(prompt.text):
            # It must not steer its way past a waiting command, such as /clear.
            behind = any(router.is_command(waiting.text) for waiting in self._inbox)
            self._inbox.put(replace(prompt, queued=True) if behind else prompt)
        elif self._activity and router.runs_at_once(prompt.text):
            self._aside(self._run_command(prompt.text, bench))
        else:
            self._inbox.put(replace(prompt, queued=True))

    def _aside(self, work: Coroutine[object, None, None]) -> None:
        self._asides.add(aside := asyncio.create_task(work))
        aside.add_done_callback(self._finish_aside)

    def _finish_aside(self, aside: asyncio.Task[None]) -> None:
        self._asides.discard(aside)
        if not aside.cancelled() and (error := aside.exception()):
            self._emit(Announced(f"The command crashed: {error!r}. Please report this.", "error"))

    async def _browse(self, name: str, bench: Workbench) -> None:
        from tianshu_tui.engine.rewinding import browse

        if self._activity:
            await asyncio.wait([self._activity])
        await browse(bench, name)

    def _emit(self, event: Event) -> None:
        self._events.put_nowait(self._masker.mask(event))
        if self._bench and isinstance(event, Reply | Spent):
            self._bench.services.spent_usd += event.usage.cost_usd
        if self._bench and isinstance(event, UserMessage | Reply | Spent | Compacted | TurnEnded):
            self._bench.publish_status()
            if isinstance(event, UserMessage | Spent | TurnEnded):
                self._bench.session.save_meta()

    async def _live(self) -> None:
        closed = EngineClosed()
        try:
            await _first_of(self._work(), self._quitting.wait())
        except DemoWanted:
            closed = EngineClosed(wants_demo=True)
        except TianshuError as error:
            closed = EngineClosed(error=str(error))
        finally:
            try:
                if bench := self._bench:
                    await _stop(self._activity, *self._asides)
                    await self._drafting.aclose()
                    await bench.aclose()
                    closed = replace(closed, session_id=bench.session.stored.id if bench.session.tally.turns else "")
            finally:
                self._emit(closed)

    async def _work(self) -> None:
        starting = start_up(self._options, self._emit, self._dialogs, self._inbox, self._connect, self._masker)
        bench = self._bench = await starting
        for op in self._early_ops:
            self._act_on(op, bench)
        while True:
            await self._inbox.first()
            self._emit(BecameBusy())
            while self._inbox:
                self._activity = asyncio.create_task(self._handle_first_prompt(await self._inbox.first(), bench))
                await asyncio.wait([self._activity])
                activity, self._activity = self._activity, None
                if activity.cancelled():
                    self._hand_back_prompts()
                else:
                    activity.result()
            self._emit(BecameIdle())

    async def _handle_first_prompt(self, first: Prompt, bench: Workbench) -> None:
        if router.is_command(first.text):
            await self._run_command(self._inbox.take_first().text, bench)
        elif (await bench.session.take_turn()).outcome != "done":
            self._hand_back_prompts()
        elif point := bench.session.agreed_rewind.point:
            self._hand_back_prompts()
            await self._run_command(f"/rewind {point.name}", bench)

    async def _run_command(self, text: str, bench: Workbench) -> None:
        try:
            await router.run(text, bench)
        except TianshuError as error:
            self._emit(Announced(str(error), "error"))
            if len(text.split()) > 2:  # Perhaps a sentence that starts with a path, such as /tmp.
                self._emit(PromptReturned(text))
        except TurnStopped as stop:
            self._emit(stop.ending)
        except asyncio.CancelledError:
            self._emit(Announced(f"Stopped {text.split()[0]} before it finished.", "warning"))
            raise
        if bench.leaving:
            self._quitting.set()

    def _hand_back_prompts(self) -> None:
        """What was typed ahead may no longer make sense once a turn has been cut short."""
        for prompt in reversed(self._inbox.take_all()):
            self._emit(PromptReturned(prompt.text))


def _cancel_once(task: asyncio.Task[object]) -> None:
    """A second cancellation would cut the clean-up of the first."""
    if not task.cancelling():
        task.cancel()


async def _stop(*tasks: asyncio.Task[object] | None) -> None:
    if running := [task for task in tasks if task]:
        for task in running:
            _cancel_once(task)
        await asyncio.wait(running)


async def _first_of(*coroutines: Coroutine[object, None, object]) -> None:
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await _stop(*tasks)
    for task in tasks:
        with contextlib.suppress(asyncio.CancelledError):
            task.result()
