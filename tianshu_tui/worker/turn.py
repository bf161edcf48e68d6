"""Runs any agent for one lease, under a watchdog that stops it if it is silent or runs for too long."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import replace

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.protocol.entries import Reply, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import (
    Announced,
    ApprovalRequested,
    BecameIdle,
    Emit,
    EngineClosed,
    Event,
    QuestionAsked,
    RequestWithdrawn,
    ToolStarted,
)
from tianshu_tui.protocol.interfaces import Engine
from tianshu_tui.protocol.ops import Answer, Approve, Prompt
from tianshu_tui.protocol.tasks import TaskOp
from tianshu_tui.worker.tunables import Tunables

_CHECKS_PER_TIMEOUT = 30


class Turn:
    def __init__(self, engine: Engine, emit: Emit, tunables: Tunables, is_offline: Callable[[], bool]) -> None:
        """While the worker `is_offline`, the agent's silence does not count against it."""
        self.answer = self.error = ""
        self.prompts_taken = 0
        self.requests: set[str] = set()  # The ids of the approvals and questions that wait for the owner.
        self._engine = engine
        self._emit = emit
        self._tunables = tunables
        self._is_offline = is_offline
        self._running_tools: set[str] = set()
        self._last_activity = time.monotonic()
        self._last_error = ""

    def submit(self, op: TaskOp) -> None:
        if isinstance(op, Approve | Answer):
            self.requests.discard(op.request_id)
            self._last_activity = time.monotonic()
        self._engine.submit(replace(op, verbatim_from=0, is_goal=False) if isinstance(op, Prompt) else op)

    async def run(self) -> None:
        try:
            await run_until_first_ends(self._relay_events(), self._watchdog())
        except TianshuError as error:
            self.error = str(error)

    async def _relay_events(self) -> None:
        async with aclosing(self._engine.events()) as events:
            async for event in events:
                self._track(event)
                self._emit(event)
                if isinstance(event, BecameIdle):
                    if not self.prompts_taken:
                        self.error = self.error or self._last_error
                    return
                if isinstance(event, EngineClosed):
                    raise TianshuError(event.error or self.error or "The agent ended before it had answered.")

    def _track(self, event: Event) -> None:
        self._last_activity = time.monotonic()
        match event:
            case UserMessage():
                self.prompts_taken += 1
            case Reply():
                self.answer = event.text
            case TurnEnded() if self.prompts_taken:  # An earlier one closes a turn that a crash cut short.
                self.error = "" if event.outcome == "done" else event.reason or "The agent was interrupted."
            case TurnEnded():
                self._last_error = event.reason or self._last_error
            case Announced(level="error"):
                self._last_error = event.text
            case ToolStarted():
                self._running_tools.add(event.call_id)
            case ToolResult():
                self._running_tools.discard(event.call_id)
            case ApprovalRequested() | QuestionAsked():
                self.requests.add(event.request_id)
            case RequestWithdrawn():
                self.requests.discard(event.request_id)

    async def _watchdog(self) -> None:
        """Time spent waiting for the owner counts toward neither limit."""
        silence, runtime = self._tunables.silence_seconds, self._tunables.runtime_seconds
        interval, worked = min(silence, runtime) / _CHECKS_PER_TIMEOUT, 0.0
        while True:
            await asyncio.sleep(interval)
            worked += 0 if self.requests else interval
            if self._running_tools or self.requests or self._is_offline():
                self._last_activity = time.monotonic()
            if worked >= runtime:
                raise TianshuError(_timeout_message(f"ran for {runtime / 60:g} min", "MAX_RUNTIME"))
            if time.monotonic() - self._last_activity >= silence:
                raise TianshuError(_timeout_message(f"said nothing for {silence / 60:g} min", "IDLE_TIMEOUT"))


def _timeout_message(cause: str, variable: str) -> str:
    return f"The agent {cause}, and was stopped. Ask it to go on, or raise TIANSHU_AGENT_{variable}_MS on the worker."
