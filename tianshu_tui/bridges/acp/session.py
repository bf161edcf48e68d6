"""Runs one of the editor's sessions on an engine of its own."""

import asyncio
import traceback
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress

import acp
from acp import schema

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
from tianshu_tui.protocol.ops import Answer, Interrupt, Quit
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

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [
            schema.SessionMode(id=mode.value, name=mode.value, description=why)
            for mode, why in MODE_DESCRIPTIONS.items()
        ]
        return schema.SessionModeState(current_mode_id=self._updates.mode.value, available_modes=modes)

    async def open(self) -> None:
        """Returns once the engine is ready. The editor cannot show a question before that, so each is dismissed."""
        self.engine.submit(Complete("command", ""))
        startup_events: list[Event] = []
        while not (startup_events and isinstance(startup_events[-1], Completed)):
            match event := await anext(self._events):
                case SessionOpened():
                    self.id = self._stored_id = event.session_id
                    await self._send(update for entry in event.history for update in self._updates.replay(entry))
                case QuestionAsked():
                    self.engine.submit(Answer(event.request_id, None))
                case EngineClosed():
                    raise request_error(event.error)
                case _:
                    startup_events.append(event)
                    if isinstance(event, StatusChanged):
                        self._updates.mode = event.mode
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
                    await self._send(self._updates.convert(event))
                    self._handle_event(event)
        except Exception as error:
            traceback.print_exc()
            self._turn_end = TurnEnded("error", crash_message(error))
        finally:
            self._idle.set()

    def _handle_event(self, event: Event) -> None:
        match event:
            case SessionOpened():
                self._stored_id = event.session_id
            case BecameBusy() if self._cancelled:  # The cancellation arrived before the turn began.
                self.cancel()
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
