"""Tells what a CLI does as our events, and keeps them whole: each call gets a result and each approval an end."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar
from uuid import uuid4

import msgspec

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import CallStatus, Outcome, Reply, ToolResult, TurnEnded, Usage
from tianshu_tui.protocol.events import (
    ApprovalRequested,
    Emit,
    Event,
    RequestWithdrawn,
    StatusChanged,
    TextStreamed,
    ThinkingStreamed,
    ToolStarted,
)
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve

MAX_SHOWN_CHARACTERS = 30_000

Respond = Callable[[Approve], None]
E = TypeVar("E", bound=Event)


class Transcript:
    """Between turns it tells nothing and allows nothing, as nobody is watching."""

    def __init__(self, emit: Emit, ended: Callable[[], None]) -> None:
        self.in_turn = False
        self._send = emit
        self._ended = ended
        self._streamed: list[str] = []
        self._calls: dict[str, ToolStarted] = {}
        self._refused: set[str] = set()
        # By the CLI's id, in order. Only the first has been shown.
        self._approvals: dict[object, tuple[ApprovalRequested, Respond]] = {}

    def stream(self, text: str) -> None:
        if self.in_turn:
            self._emit(TextStreamed(text))
            self._streamed.append(text)

    def think(self, text: str) -> None:
        if self.in_turn:
            self._emit(ThinkingStreamed(text))

    def reply(self, text: str = "", thinking: str = "") -> None:
        self._streamed.clear()
        if self.in_turn and (text or thinking):
            self._emit(Reply(text, thinking))

    def count(self, model: str, usage: Usage, context_tokens: int, context_window: int) -> None:
        if self.in_turn:
            self._emit(StatusChanged(model, Mode.ACCEPT_EDITS, context_tokens, context_window, usage))

    def start_call(self, call_id: str, tool: str, title: str) -> None:
        if self.in_turn and call_id not in self._calls:
            self._emit(call := ToolStarted(call_id, tool, _cut(title)))
            self._calls[call_id] = call

    def finish_call(self, call_id: str, status: CallStatus, output: str, summary: str = "", diff: str = "") -> None:
        if call := self._calls.get(call_id):
            status = "refused" if status == "failed" and call_id in self._refused else status
            self._emit(ToolResult(call_id, call.tool, _cut(output), status, call.title, summary, _cut(diff)))
            del self._calls[call_id]

    def ask(self, key: object, call_id: str, request: Callable[[str], ApprovalRequested], respond: Respond) -> None:
        """The request is made from our own id for it, as a CLI's ids start again with each process."""
        if not self.in_turn:
            respond(Approve("", "cancel"))
            return
        self._approvals[key] = _checked(request(uuid4().hex)), partial(self._respond, call_id, respond)
        if len(self._approvals) == 1:
            self._show_next_approval()

    def answer(self, approval: Approve) -> None:
        for key, (request, respond) in list(self._approvals.items())[:1]:
            if request.request_id == approval.request_id:
                del self._approvals[key]
                respond(approval)
                self._show_next_approval()

    def withdraw(self, key: object) -> None:
        was_shown = next(iter(self._approvals), None) == key
        if (withdrawn := self._approvals.pop(key, None)) and was_shown:
            self._emit(RequestWithdrawn(withdrawn[0].request_id))
            self._show_next_approval()

    def end_turn(self, outcome: Outcome, reason: str = "") -> None:
        if not self.in_turn:
            return
        for key in reversed(list(self._approvals)):
            self.withdraw(key)
        if self._streamed:
            self._emit(Reply("".join(self._streamed), stop="interrupted"))
            self._streamed.clear()
        for call_id in list(self._calls):
            if outcome == "done":  # The agent has left it behind on purpose, as it does a server.
                self.finish_call(call_id, "ok", "", summary="left running")
            else:
                self.finish_call(call_id, "interrupted", "The turn ended before it did.")
        self._refused.clear()
        self.in_turn = False
        self._emit(TurnEnded(outcome, _cut(reason)))
        self._ended()

    def _emit(self, event: Event) -> None:
        self._send(_checked(event))

    def _respond(self, call_id: str, respond: Respond, approval: Approve) -> None:
        if approval.verdict in ("skip", "cancel"):
            self._refused.add(call_id)
        respond(approval)

    def _show_next_approval(self) -> None:
        if self._approvals:
            self._emit(next(iter(self._approvals.values()))[0])


def _checked(event: E) -> E:
    """Its fields come from the CLI. Raises `ValueError` for one of the wrong type, before anything has kept it."""
    return msgspec.json.decode(dumps(event), type=type(event))


def _cut(text: str) -> str:
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    half = MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
