"""Takes a tool call to its logged result: validate it, pass the gate, take a checkpoint, run it, tell observers."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tianshu_tui.agent.gate import Admission, Call, Gate
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.observers import CallObserver, FinishedCall, Observers
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.values import Value
from tianshu_tui.policy.decisions import Ask
from tianshu_tui.protocol.entries import CallStatus, Entry, Notice, ToolCall, ToolResult
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import Announced, ToolStarted
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Interrupted, Output
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints


class _PlannedCall(Struct):
    call: Call
    mutating: bool = False  # Known once the policy has ruled.
    sandboxed: bool = False
    read_only: bool = False
    notices: tuple[Notice, ...] = ()
    is_valid: bool = True

    def entries(self, output: Output, status: CallStatus | None = None) -> tuple[Entry, ...]:
        status = status or ("failed" if output.failed else "ok")
        shown = (self.call.action.title, output.summary, output.diff, output.images)
        return ToolResult(self.call.id, self.call.tool, output.text, status, *shown), *self.notices, *output.facts


class _Refusal(Value):
    entries: tuple[Entry, ...]
    stops_turn: bool = False


class Pipeline(Value):
    gate: Gate
    observers: Observers
    journal: Journal
    artifacts: Path
    checkpoints: Checkpoints

    async def run(self, calls: Sequence[ToolCall]) -> None:
        """Neighbouring reads run together. Results are logged as they come, in the order of the calls."""
        reads: deque[asyncio.Task[tuple[Entry, ...]]] = deque()
        notices: list[Notice] = []  # Logged last, because providers refuse a message between calls and their results.

        def record(entries: Sequence[Entry]) -> None:
            notices.extend(entry for entry in entries if isinstance(entry, Notice))
            self.journal.record(*(entry for entry in entries if not isinstance(entry, Notice)))

        async def finish_reads() -> None:
            while reads:
                record(await reads.popleft())

        try:
            for call in calls:
                planned = self._plan(call)
                if not planned.call.action.effects.only_reads or planned.call.action.resolve:
                    await finish_reads()
                if refusal := await self._refusal(planned):
                    await finish_reads()
                    record(refusal.entries)
                    if refusal.stops_turn:
                        raise TurnStopped("interrupted")
                elif planned.call.action.effects.only_reads and len(calls) > 1:
                    reads.append(asyncio.create_task(self._perform(planned)))
                else:
                    record(await self._perform_alone(planned))
            await finish_reads()
            self.journal.record(*notices)
        finally:
            for read in reads:
                read.cancel()

    async def run_nested(self, call: Call) -> ToolResult:
        """Runs a call that another tool makes. The model did not send it, so its result is shown but not logged."""
        planned = _PlannedCall(call)
        try:
            if refusal := await self._refusal(planned):
                entries, stops = refusal.entries, refusal.stops_turn
            else:
                entries, stops = await self._perform(planned), False
        except Interrupted as interrupted:
            entries, stops = planned.entries(interrupted.output, "interrupted"), True
        result, *facts = entries
        assert isinstance(result, ToolResult)
        self.journal.emit(result)
        self.journal.record(*(fact for fact in facts if not isinstance(fact, Notice)))
        if stops:
            raise TurnStopped("interrupted")
        return replace(result, output="\n".join([result.output, *(f.text for f in facts if isinstance(f, Notice))]))

    def _plan(self, call: ToolCall) -> _PlannedCall:
        name = call.name
        try:
            name, arguments = self.gate.toolbox.unwrap(call)
            return _PlannedCall(Call(call.id, name, arguments, self.gate.toolbox.plan(name, arguments)))
        except Exception as error:
            failure = _failure(error)

        async def fail(_: CallContext) -> Output:
            return failure

        return _PlannedCall(Call(call.id, name, {}, Action("", Effects(), fail)), is_valid=False)

    async def _refusal(self, planned: _PlannedCall) -> _Refusal | None:
        try:
            admission = await self.gate.admit(planned.call, ask_hooks=planned.is_valid)
            admission = await self._with_checkpoint(admission)
        except Exception as error:
            return _Refusal(planned.entries(_failure(error)))
        planned.call, ruling, planned.notices = admission.call, admission.ruling, admission.notices
        self.journal.record(ruling.decision)
        planned.mutating = ruling.decision.mutating
        if ruling.decision.allowed:
            planned.sandboxed, planned.read_only = ruling.sandboxed, ruling.read_only
            return None
        return _Refusal(planned.entries(Output(f"Not run. {ruling.decision.reason}"), "refused"), ruling.stops_turn)

    async def _with_checkpoint(self, admission: Admission) -> Admission:
        """A command may run unasked only because it can be taken back. Where it cannot, the user decides."""
        call, decision, permissions = admission.call, admission.ruling.decision, self.gate.permissions
        command = call.action.effects.runs
        if not (command and decision.allowed and decision.mutating) or permissions.mode is Mode.BYPASS:
            return admission
        if not (risk := await self.checkpoints.risk(command)):
            return admission
        ruling = await permissions.rule_on(call.id, call.tool, call.action, Ask(risk))
        if ruling.decision.allowed:
            await self.checkpoints.accept_risk(command)
        return replace(admission, ruling=ruling)

    async def _perform_alone(self, planned: _PlannedCall) -> tuple[Entry, ...]:
        try:
            return await self._perform(planned)
        except Interrupted as interrupted:
            entries = planned.entries(interrupted.output, "interrupted")
            self.journal.record(*(entry for entry in entries if not isinstance(entry, Notice)))
            raise TurnStopped("interrupted") from None

    async def _perform(self, planned: _PlannedCall) -> tuple[Entry, ...]:
        call, emit, masker = planned.call, self.journal.emit, self.journal.masker
        emit(ToolStarted(call.id, call.tool, call.action.title))
        may_read = self.gate.permissions.may_read
        context = CallContext(
            call.id, emit, self.artifacts, may_read, masker, sandboxed=planned.sandboxed, read_only=planned.read_only
        )
        try:
            async with self.checkpoints.around(call.action.effects) if planned.mutating else nullcontext():
                output = await self._observed(self.observers.within_checkpoint, planned, await call.action.run(context))
        except Exception as error:
            output = _failure(error)
        return planned.entries(await self._observed(self.observers.after_call, planned, output))

    async def _observed(self, observers: Sequence[CallObserver], planned: _PlannedCall, output: Output) -> Output:
        """The call has already run, so its result is kept even if an observer crashes or the user interrupts."""
        made = planned.call
        call = FinishedCall(
            made.id, made.tool, made.arguments, made.action.effects, planned.mutating, planned.sandboxed
        )
        for observer in observers:
            try:
                output = await observer(call, output)
            except asyncio.CancelledError:
                if call.effects.only_reads:
                    raise
                raise Interrupted(output) from None
            except Exception as error:
                self.journal.emit(Announced(f"A check after {call.tool} crashed: {error!r}.", "warning"))
        return output


def _failure(error: Exception) -> Output:
    """A bug in a tool fails only that call, so that the model can try another way."""
    expected = isinstance(error, ToolError | OSError)
    return Output(str(error) if expected else f"The tool crashed: {error!r}", failed=True)
