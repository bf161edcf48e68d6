"""Runs one of the editor's sessions on an engine of its own."""

import asyncio
import traceback
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress

import acp
from acp import schema

from tianshu_tui.bridges.acp.options import ConfigOption, OptionValues
from tianshu_tui.bridges.acp.permissions import EditorAsker
from tianshu_tui.bridges.acp.prompts import Block, build_prompt
from tianshu_tui.bridges.acp.updates import Update, UpdateConverter, notice_update
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.factory import engine_for
from tianshu_tui.engine.options import Options
from tianshu_tui.policy.choose_mode import MODE_DESCRIPTIONS
from tianshu_tui.presentation.status_text import crash_message
from tianshu_tui.protocol.drafting import Complete, Completed
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import (
    ApprovalRequested,
    BecameBusy,
    BecameIdle,
    EngineClosed,
    Event,
    QuestionAsked,
    RequestWithdrawn,
    SessionOpened,
    StatusChanged,
)
from tianshu_tui.protocol.modes import MODE_NAMES, Mode
from tianshu_tui.protocol.ops import Answer, Interrupt, Quit, SetMode
from tianshu_tui.session.store import artifacts_folder

# An editor drops updates that arrive before the session's id, and the library does not say when it has sent the id.
_FIRST_UPDATE_DELAY_SECONDS = 0.05
_CLOSED = "This session has closed. Load it again, or start a new one."


def request_error(reason: str) -> acp.RequestError:
    """Puts the reason in the error's message, because editors seldom show an error's data."""
    return acp.RequestError(acp.RequestError.internal_error().code, reason)


class EditorSession:
    def __init__(self, editor: acp.Client, options: Options) -> None:
        self.id = self._stored_id = ""
        self.engine = engine_for(options)
        self._editor = editor
        self._paths = Paths.around(options.folder)
        self._events = self.engine.events()
        self._updates = UpdateConverter(self._paths.launch)
        self._request_tasks: dict[str, asyncio.Task[None]] = {}
        self._turn_lock = asyncio.Lock()
        self._idle = asyncio.Event()
        self._turn_end = TurnEnded("done")
        self._cancelled = False
        self._values = OptionValues()
        self._status: tuple[str, Mode] | None = None
        self._last_query: Complete | None = None
        self._is_choosing = False
        self._settled = asyncio.Event()  # The options are up to date.

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [
            schema.SessionMode(id=mode.value, name=mode.value, description=why)
            for mode, why in MODE_DESCRIPTIONS.items()
        ]
        return schema.SessionModeState(current_mode_id=self._updates.mode.value, available_modes=modes)

    @property
    def options(self) -> list[ConfigOption]:
        return self._values.options(self._updates.mode)

    async def set_option(self, name: str, value: str) -> None:
        """A mode takes effect at once, and a model or an effort once a running turn has ended."""
        if name == "mode" and value in MODE_NAMES:
            self.engine.submit(SetMode(MODE_NAMES[value]))
            self._updates.mode = MODE_NAMES[value]
            return
        if not self._values.offers(name, value):
            raise request_error(f"The option {name} cannot be {value}.")
        async with self._turn_lock:
            self._cancelled, self._is_choosing = False, True
        try:
            await self._run_turn([schema.TextContentBlock(text=f"/{name} {value}")])
            self._ask_for_values(self._values.FIRST_QUERY)
            await self._settled.wait()
        finally:
            self._is_choosing = False

    async def open(self) -> None:
        """Returns once the engine is ready. The editor cannot show a question before that, so each is dismissed."""
        self.engine.submit(Complete("command", ""))
        startup_events: list[Event] = []
        while not self._values.is_known:
            match event := await anext(self._events):
                case SessionOpened():
                    self.id = self._stored_id = event.session_id
                    await self._send(update for entry in event.history for update in self._updates.replay(entry))
                case QuestionAsked():
                    self.engine.submit(Answer(event.request_id, None))
                case EngineClosed():
                    raise request_error(event.error)
                case Completed() if event.request.query:
                    self._ask_for_values(self._values.learn(event))
                case _:
                    startup_events.append(event)
                    if isinstance(event, Completed):
                        self._ask_for_values(self._values.FIRST_QUERY)
                    if isinstance(event, StatusChanged):
                        self._updates.mode, self._status = event.mode, (event.model, event.mode)
        self._forwarder = asyncio.create_task(self._forward_events(startup_events))

    async def prompt(self, blocks: Sequence[Block]) -> schema.PromptResponse:
        self._cancelled = False
        try:
            return await asyncio.shield(self._run_turn(blocks))
        except asyncio.CancelledError:
            self.cancel()
            raise

    def cancel(self) -> None:
        self._cancelled = True
        self.engine.submit(Interrupt(everything=True))

    async def aclose(self) -> None:
        self.engine.submit(Quit())
        await asyncio.wait([self._forwarder])

    async def _run_turn(self, blocks: Sequence[Block]) -> schema.PromptResponse:
        async with self._turn_lock:
            try:
                artifacts = artifacts_folder(self._paths.sessions, self._stored_id)
                prompt = await asyncio.to_thread(build_prompt, blocks, artifacts)
            except ToolError as error:
                raise request_error(str(error)) from None
            if self._forwarder.done():
                raise request_error(_CLOSED)
            self._turn_end = TurnEnded("done")
            self._idle.clear()
            self.engine.submit(prompt)
            await self._idle.wait()
            outcome, reason = self._turn_end.outcome, self._turn_end.reason
            if self._cancelled or outcome == "interrupted":
                return schema.PromptResponse(stop_reason="cancelled")
            if outcome == "unfinished":
                await self._send([notice_update(reason)])
                return schema.PromptResponse(stop_reason="max_turn_requests")
            if outcome != "done":
                raise request_error(reason)
            return schema.PromptResponse(stop_reason="end_turn")

    async def _forward_events(self, startup_events: Sequence[Event]) -> None:
        try:
            await asyncio.sleep(_FIRST_UPDATE_DELAY_SECONDS)
            await self._send(update for event in startup_events for update in self._updates.convert(event))
            async with aclosing(self._events):
                async for event in self._events:
                    if isinstance(event, Completed) and event.request.query:
                        await self._learn_values(event)
                        continue
                    await self._send(self._updates.convert(event))
                    self._handle_event(event)
        except Exception as error:
            traceback.print_exc()
            self._turn_end = TurnEnded("error", crash_message(error))
        finally:
            self._idle.set()
            self._settled.set()

    def _ask_for_values(self, query: str | None) -> None:
        if query:
            self._settled.clear()
            self._last_query = Complete("command", query)
            self.engine.submit(self._last_query)
        else:
            self._settled.set()

    async def _learn_values(self, event: Completed) -> None:
        if event.request is not self._last_query:
            return
        self._ask_for_values(query := self._values.learn(event))
        if query is None:
            await self._send([schema.ConfigOptionUpdate(config_options=self.options)])

    def _handle_event(self, event: Event) -> None:
        match event:
            case SessionOpened():
                self._stored_id = event.session_id
            case BecameBusy() if self._cancelled:  # The cancellation arrived before the turn began.
                self.cancel()
            case StatusChanged() if (event.model, event.mode) != self._status:
                self._status = event.model, event.mode
                self._ask_for_values(self._values.FIRST_QUERY)
            case QuestionAsked() if self._is_choosing and "Switch" in event.choices:  # The user has just chosen it.
                self.engine.submit(Answer(event.request_id, "Switch"))
            case ApprovalRequested() | QuestionAsked():
                self._request_tasks[event.request_id] = asyncio.create_task(self._ask(event))
            case RequestWithdrawn() if task := self._request_tasks.pop(event.request_id, None):
                task.cancel()
            case TurnEnded():
                self._turn_end = event
            case EngineClosed():
                self._turn_end = TurnEnded("error", event.error or _CLOSED)
            case BecameIdle():
                self._idle.set()

    async def _ask(self, request: ApprovalRequested | QuestionAsked) -> None:
        asker = EditorAsker(self._editor, self.id, self._paths.launch)
        with suppress(ConnectionError):
            if isinstance(request, QuestionAsked):
                self.engine.submit(await asker.answer(request))
            else:
                answer = await asker.approve(request)
                await self._send(self._updates.close_approval(request.request_id, answer.verdict.startswith("allow")))
                self.engine.submit(answer)
        self._request_tasks.pop(request.request_id, None)

    async def _send(self, updates: Iterable[Update]) -> None:
        with suppress(ConnectionError):  # The editor has gone, and the engine is about to be closed.
            for update in updates:
                await self._editor.session_update(self.id, update)
