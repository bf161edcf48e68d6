"""Acts on the ops of a running engine, and takes its prompts in order."""

import asyncio
from collections.abc import Coroutine

from msgspec.structs import replace

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.cancellation import cancel_and_wait, cancel_once, run_until_first_ends
from tianshu_tui.engine.input_box import InputBoxHandler
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.prompt_syntax import is_command
from tianshu_tui.prompt.tokens import tokens_in
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import Announced, BecameBusy, BecameIdle, PromptReturned
from tianshu_tui.protocol.ops import (
    BrowseRewind,
    CycleMode,
    Interrupt,
    OpenPanel,
    Prompt,
    ResizeTerminal,
    SessionOp,
    SetMode,
    TypeKeys,
)


class Dispatcher:
    """Runs one prompt or command at a time, as the activity. Commands that need not wait run beside it."""

    def __init__(self, engine: EngineState) -> None:
        self.engine = engine
        self._left = asyncio.Event()
        self._emit = engine.emit
        self._inbox = engine.inbox
        self._input_box = InputBoxHandler(engine)
        self._panel: asyncio.Task[None] | None = None
        self._activity: asyncio.Task[None] | None = None
        self._side_tasks: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        """Returns when the user leaves."""
        await run_until_first_ends(self._take_prompts(), self._left.wait())

    async def _take_prompts(self) -> None:
        while True:
            wakeups = self.engine.session.wakeups
            await run_until_first_ends(self._inbox.first(), wakeups.until_due())
            if not self._inbox:
                if not (prompt := wakeups.prompt()):
                    continue
                self._inbox.put(prompt)
            self._emit(BecameBusy())
            while self._inbox:
                self._activity = asyncio.create_task(self._handle_first_prompt(await self._inbox.first()))
                await asyncio.wait([self._activity])
                activity, self._activity = self._activity, None
                if activity.cancelled():
                    self._hand_back_prompts()
                else:
                    activity.result()
            self._emit(BecameIdle())

    async def aclose(self) -> None:
        await cancel_and_wait(self._activity, *self._side_tasks)
        await self._input_box.aclose()
        await self.engine.aclose()

    def act_on(self, op: SessionOp) -> None:
        match op:
            case Prompt():
                self._accept(op)
            case Interrupt():
                self.engine.session.wakeups.disarm()
                if self._activity and (op.everything or not self.engine.shell.interrupt()):
                    cancel_once(self._activity)
            case CycleMode():
                self.engine.set_mode(self.engine.permissions.mode.next)
            case SetMode():
                self.engine.set_mode(op.mode)
            case ResizeTerminal():
                self.engine.shell.resize(op.columns, op.rows)
            case TypeKeys():
                self.engine.shell.type(op.keys)
            case BrowseRewind():
                self._run_beside(self._browse(op.name))
            case OpenPanel():
                self._open_panel(op.name)
            case _:
                self._input_box.act_on(op)

    def _accept(self, prompt: Prompt) -> None:
        if (tokens := tokens_in(prompt.text)) > (window := self.engine.model.context_window):
            problem = f"The prompt has about {tokens:,} tokens, and the model's context window holds {window:,}."
            self._emit(Announced(f"{problem} Save it to a file, and name the file.", "error"))
            self._emit(PromptReturned(prompt.text))
            if not self._activity:
                self._emit(BecameIdle())
        elif not is_command(prompt):
            # A prompt must not overtake a waiting command, such as /clear, by steering the running turn.
            behind = any(is_command(waiting) for waiting in self._inbox)
            self._inbox.put(replace(prompt, queued=True) if behind else prompt)
        elif self._activity and _runs_at_once(prompt.text):
            self._run_beside(self._run_command(prompt))
        else:
            self._inbox.put(replace(prompt, queued=True))
            # The app marks a waiting prompt itself, but shows a slash command as if it had run.
            in_turn = self._activity and self.engine.session.tally.ended == "running"
            if in_turn and self.engine.options.full_screen and prompt.text.startswith("/"):
                self.engine.say(f"{prompt.text.split()[0]} waits for the turn to end.")

    def _open_panel(self, name: str) -> None:
        from tianshu_tui.engine.cockpit import show_panel

        if self._panel:
            self._panel.cancel()
        self._panel = self._run_beside(show_panel(self.engine, name))

    def _run_beside(self, work: Coroutine[object, None, None]) -> asyncio.Task[None]:
        self._side_tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._side_task_ended)
        return task

    def _side_task_ended(self, task: asyncio.Task[None]) -> None:
        self._side_tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._report_crash(error)

    def _report_crash(self, error: BaseException) -> None:
        """A bug in one command must not end the session."""
        self._emit(Announced(f"The command crashed: {error!r}. Please report this.", "error"))

    async def _browse(self, name: str) -> None:
        from tianshu_tui.engine.commands.rewind import browse

        if self._activity:
            await asyncio.wait([self._activity])
        await browse(self.engine, name)

    async def _handle_first_prompt(self, first: Prompt) -> None:
        if is_command(first):
            await self._run_command(self._inbox.take_first())
            return
        session = self.engine.session
        session.agreed_rewind.point = None
        if (await session.take_turn()).outcome != "done":
            self._hand_back_prompts()
        elif point := session.agreed_rewind.point:
            self._hand_back_prompts()
            await self._run_command(Prompt(f"/rewind {point.name}"))

    async def _run_command(self, prompt: Prompt) -> None:
        from tianshu_tui.engine.commands import router

        text = prompt.text
        try:
            if panel := await router.run(prompt, self.engine):
                self._open_panel(panel.name)
        except (TianshuError, ToolError) as error:
            self._emit(Announced(str(error), "error"))
            if len(text.split()) > 2:  # It may be a sentence that starts with a path, such as /tmp, so keep it.
                self._emit(PromptReturned(text))
        except TurnStopped as stop:
            self._emit(stop.ending)
        except asyncio.CancelledError:
            self._emit(Announced(f"Stopped {text.split()[0]} before it finished.", "warning"))
            raise
        except Exception as error:
            self._report_crash(error)
        if self.engine.leaving:
            self._left.set()

    def _hand_back_prompts(self) -> None:
        """What was typed ahead may no longer make sense once a turn has been cut short."""
        for prompt in reversed(self._inbox.take_all()):
            if not prompt.automatic:
                self._emit(PromptReturned(prompt.shown))


def _runs_at_once(text: str) -> bool:
    from tianshu_tui.engine.commands import router

    return router.runs_at_once(text)
