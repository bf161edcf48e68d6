"""Plays one shape through the engine. A plain append-only agent takes the same steps beside it."""

import itertools
import json
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator
from pathlib import Path

from msgspec.structs import replace

from benchmarks.replay.billing import Billing
from benchmarks.replay.clock import SimulatedClock
from benchmarks.replay.shapes import ABRIDGED_READS, RecordedCall, RecordedStep, Shape
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.startup import start_up
from tianshu_tui.protocol.entries import Compacted, Entry, Json, Message, Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.protocol.events import TEXT_FIELDS
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, Tool, ToolInput
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.session.store import SessionStore

FETCHED_AGAIN = 0.25
FETCHING_CALL_TOKENS = 60
SUMMARY_TOKENS = 1500
LINE_TOKENS = 10
LINES_PER_READ = 1000  # A longer read is made in parts, so that no page limit hides any of it.


class Bills(Value):
    ours: Counter[str]
    plain: Counter[str]
    warm_breaks: int


class RecordedInput(ToolInput):
    """Any other call."""

    text: str


def play(shape: Shape, model: str, config: Json) -> Bills:
    clock = SimulatedClock()
    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        (project := Path(folder, "project")).mkdir()
        (home := Path(folder, ".tianshu")).mkdir()
        (home / "config.json").write_text(json.dumps(config))
        options = Options(
            folder=project,
            home=home,
            attended=False,
            mode=Mode.BYPASS,
            model=model,
            max_turns=10**6,
            append_system_prompt=_filler(shape.instructions),
        )
        return clock.run(Player(shape, options, clock).play())


class Player:
    """Stands in for the user, for the connection to the model, and for every tool but `read_file`."""

    def __init__(self, shape: Shape, options: Options, clock: SimulatedClock) -> None:
        self._steps, self._options, self._clock = shape.steps, options, clock
        self._next = 0
        self._awaited = -1  # The last step whose pause has been waited out.
        self._numbers = itertools.count()
        self._files: dict[str, list[str]] = {}
        self._results: dict[str, ToolResult] = {}  # By call id, whole, as the plain agent gets them.
        self._plain_history: list[Message] = []
        self._history: list[Message] = []  # The engine's, as it was before this step.
        self._owed = 0  # Tokens that were dropped, and are to be fetched again.
        self._is_compacting = False

    async def play(self) -> Bills:
        options, ignore = self._options, lambda _: None
        paths = Paths.around(options.folder, options.home)
        store, dialogs = SessionStore(paths.sessions, print), Dialogs(ignore, False)
        dispatcher = await start_up(
            options, paths, store, store.create(), ignore, dialogs, Masker(TEXT_FIELDS), lambda *_: self, None
        )
        self._session = session = dispatcher.engine.session
        self._ours = Billing(session.requests.model)
        self._plain = Billing(Catalog(ProviderSettings()).resolve(options.model))
        session.pipeline.gate.toolbox.add(Tool("recorded", RecordedInput, self._plan_call))
        session.observers.before_prefix.append(self._await_step)
        session.journal.follow(self)
        try:
            while self._next < len(self._steps):
                session.services.inbox.put(Prompt(self._prompt(), verbatim_from=0))
                if (ending := await session.take_turn()).outcome != "done":
                    raise RuntimeError(f"The engine stopped at step {self._next + 1}: {ending.reason}")
        finally:
            await dispatcher.aclose()
        return Bills(self._ours.dollars, self._plain.dollars, self._ours.warm_breaks)

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Compacted) and entry.cache_expired:
            dropped = sum(map(self._ours.tokens, self._history)) - sum(map(self._ours.tokens, entry.messages))
            self._owed = round(dropped * FETCHED_AGAIN)
        elif isinstance(entry, ToolResult):
            whole = self._results.pop(entry.call_id).output
            if len(entry.output) < len(whole) and entry.summary not in ABRIDGED_READS:
                raise RuntimeError(f"The model did not get what it asked for: {entry.output[-200:]}")

    async def stream(self, request: Request) -> AsyncGenerator[Reply, None]:
        if request.max_tokens:
            usage = self._ours.charge(request.prefix, request.messages, None, request.max_tokens)
            yield Reply(stop="output_limit", model=request.model, usage=usage)
        elif self._is_compacting:
            yield self._summary(request)
        elif self._owed:
            step = RecordedStep(calls=[RecordedCall(arguments=FETCHING_CALL_TOKENS, result=self._owed)])
            self._owed = 0
            yield self._answer(request, step, is_recorded=False)
        elif self._next < len(self._steps):
            yield self._answer(request, self._steps[self._next], is_recorded=True)
            self._next += 1
        else:
            yield Reply("The recording ends here.", model=request.model)

    def fingerprint(self) -> list[tuple[str, int]]:
        return []

    async def aclose(self) -> None:
        pass

    def _prompt(self) -> str:
        """Empty if the next step only goes on from the results of the last."""
        starts_turn = not self._next or not self._steps[self._next - 1].calls
        tokens = self._steps[self._next].prompt or starts_turn
        return f"{self._next} {_filler(tokens)}".strip() if tokens else ""

    async def _await_step(self, _: bool) -> None:
        if self._awaited == self._next or self._next == len(self._steps):
            return
        self._awaited, step, session = self._next, self._steps[self._next], self._session
        await self._clock.pause(step.gap)
        if step.compacted and self._next:
            self._is_compacting = True
            await session.compactor.on_request("")
            self._is_compacting = False
        if prompt := self._prompt():
            self._plain_history.append(UserMessage(prompt))
            if not session.services.inbox:
                session.services.inbox.put(Prompt(prompt, verbatim_from=0))
        self._history = session.conversation.messages

    def _summary(self, request: Request) -> Reply:
        """The plain agent keeps only the summary and its last step."""
        reply, history = Reply(_filler(SUMMARY_TOKENS), model=request.model), self._plain_history
        usage = self._ours.charge(request.prefix, request.messages, reply, SUMMARY_TOKENS)
        self._plain.charge(request.prefix, [*history, request.messages[-1]], reply, SUMMARY_TOKENS)
        last_step = max(index for index, message in enumerate(history) if isinstance(message, Reply))
        self._plain_history = [UserMessage(reply.text), *history[last_step:]]
        self._ours.was_compacted = self._plain.was_compacted = True
        return replace(reply, usage=usage)

    def _answer(self, request: Request, step: RecordedStep, *, is_recorded: bool) -> Reply:
        taken: Counter[int] = Counter()
        calls = tuple(call for recorded in step.calls for call in self._calls_for(recorded, taken))
        output = step.thinking + step.prose + sum(call.arguments for call in step.calls)
        # A read's arguments are shorter here than they were, so the prose makes up for that.
        prose = max(1, output - step.thinking - sum(len(call.arguments) for call in calls) // 4)
        signed = ({"type": "thinking"},) if step.thinking else ()
        reply = Reply(_filler(prose), _filler(step.thinking), calls, model=request.model, native=signed)
        if is_recorded:
            self._plain.charge(request.prefix, self._plain_history, reply, output)
            self._plain_history += [reply, *(self._results[call.id] for call in calls)]
        return replace(reply, usage=self._ours.charge(request.prefix, request.messages, reply, output))

    def _calls_for(self, call: RecordedCall, taken: Counter[int]) -> list[ToolCall]:
        if call.kind != "read" or call.file is None or call.failed or call.result < LINE_TOKENS:
            text = f"{next(self._numbers)} {_filler(call.arguments - 4)}"
            return [self._call("recorded", {"text": text}, _filler(call.result))]
        calls, lines = [], round(call.result / LINE_TOKENS)
        for start in range(0, lines, LINES_PER_READ):
            taken[call.file] += 1
            calls.append(self._read(f"{call.file}-{taken[call.file]}", min(LINES_PER_READ, lines - start), call.seen))
        return calls

    def _read(self, name: str, count: int, seen: float) -> ToolCall:
        """The file begins with as much of its last text as was seen before. The engine decides what to send of it."""
        before = self._files.get(name, [])
        lines = before[: round(count * seen)]
        if len(lines) < count:
            lines += [
                f"line {next(self._numbers)} ".ljust(LINE_TOKENS * 4 - 1, ".") + "\n" for _ in range(count - len(lines))
            ]
            self._files[name] = lines
            (self._options.folder / name).write_bytes("".join(lines).encode())
        return self._call("read_file", {"path": name, "limit": count}, "".join(lines))

    def _call(self, tool: str, arguments: Json, result: str) -> ToolCall:
        call = ToolCall(f"call_{next(self._numbers):08}", tool, json.dumps(arguments))
        self._results[call.id] = ToolResult(call.id, tool, result)
        return call

    def _plan_call(self, _: RecordedInput) -> Action:
        async def run(context: CallContext) -> Output:
            return Output(self._results[context.call_id].output)

        return Action("", Effects(), run)


def _filler(tokens: int) -> str:
    return "and " * tokens
