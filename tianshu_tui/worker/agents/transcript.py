"""Turns what a CLI does into our events, and ensures that each tool call and each approval is brought to an end."""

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


class CliTranscript:
    """Between turns it emits nothing and refuses every approval, because nobody is watching."""

    def __init__(self, emit: Emit, on_turn_end: Callable[[], None]) -> None:
        self.in_turn = False
        self._send = emit
        self._on_turn_end = on_turn_end
        self._streamed: list[str] = []
        self._calls: dict[str, ToolStarted] = {}
        self._refused: set[str] = set()
        # These are keyed by the CLI's id, oldest first. Only the first has been shown.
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

    def report_usage(self, model: str, usage: Usage, context_tokens: int, context_window: int) -> None:
        if self.in_turn:
            self._emit(StatusChanged(model, Mode.ACCEPT_EDITS, context_tokens, context_window, usage))

    def start_call(self, call_id: str, tool: str, title: str) -> None:
        if self.in_turn and call_id not in self._calls:
            self._emit(call := ToolStarted(call_id, tool, _truncate(title)))
            self._calls[call_id] = call

    def finish_call(self, call_id: str, status: CallStatus, output: str, summary: str = "", diff: str = "") -> None:
        if call := self._calls.get(call_id):
            status = "refused" if status == "failed" and call_id in self._refused else status
            self._emit(ToolResult(call_id, call.tool, _truncate(output), status, call.title, summary, _truncate(diff)))
            del self._calls[call_id]

    def ask(self, key: object, call_id: str, request: Callable[[str], ApprovalRequested], respond: Respond) -> None:
        """`request` is given an id of ours, because a CLI's ids start again with each process."""
        if not self.in_turn:
            respond(Approve("", "cancel"))
            return
        self._approvals[key] = _validated(request(uuid4().hex)), partial(self._respond, call_id, respond)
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
            if outcome == "done":  # The agent left it running on purpose, as it would a server.
                self.finish_call(call_id, "ok", "", summary="left running")
            else:
                self.finish_call(call_id, "interrupted", "The turn ended before it did.")
        self._refused.clear()
        self.in_turn = False
        self._emit(TurnEnded(outcome, _truncate(reason)))
        self._on_turn_end()

    def _emit(self, event: Event) -> None:
        self._send(_validated(event))

    def _respond(self, call_id: str, respond: Respond, approval: Approve) -> None:
        if approval.verdict in ("skip", "cancel"):
            self._refused.add(call_id)
        respond(approval)

    def _show_next_approval(self) -> None:
        if self._approvals:
            self._emit(next(iter(self._approvals.values()))[0])


def _validated(event: E) -> E:
    """Raises `ValueError` if a field, which comes from the CLI, has the wrong type, before the event is stored."""
    return msgspec.json.decode(dumps(event), type=type(event))


def _truncate(text: str) -> str:
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    half = MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
