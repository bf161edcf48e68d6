"""An agent CLI as an `Engine`. Its process starts with the first prompt, and again whenever one finds it gone."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Sequence

from msgspec.structs import replace

from tianshu_tui.base.masking import MaskedStream, Masker
from tianshu_tui.protocol.entries import Reply, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import (
    TEXT_FIELDS,
    Announced,
    BecameBusy,
    BecameIdle,
    EngineClosed,
    Event,
    TextStreamed,
    ThinkingStreamed,
)
from tianshu_tui.protocol.ops import Approve, Interrupt, Op, Prompt, Quit
from tianshu_tui.worker.agents.assignment import Assignment, save_session, saved_session
from tianshu_tui.worker.agents.claude import Claude
from tianshu_tui.worker.agents.codex import Codex
from tianshu_tui.worker.agents.discovery import MALFORMED, locate
from tianshu_tui.worker.agents.pool import WarmPool
from tianshu_tui.worker.agents.transcript import Transcript
from tianshu_tui.worker.briefing import with_earlier
from tianshu_tui.worker.child import running
from tianshu_tui.worker.confining import without
from tianshu_tui.workspace.sandbox.environment import SECRET_NAME

START_SECONDS = 120
INTERRUPT_SECONDS = 10  # After which the process is ended.


class _CannotResume(Exception):
    """As when the CLI has cleared its old sessions away."""


class CliEngine:
    def __init__(self, assignment: Assignment, pool: WarmPool) -> None:
        self._assignment = assignment
        self._pool = pool
        self._events = asyncio.Queue[Event]()
        self._masker = Masker(TEXT_FIELDS)
        for name, value in assignment.environment.items():
            if SECRET_NAME.search(name):
                self._masker.add_key(name, value)
        self._streams = defaultdict[type, MaskedStream](lambda: MaskedStream(self._masker))
        self._transcript = Transcript(self._events.put_nowait, self._after_turn)
        self._process: asyncio.Task[None] | None = None
        self._ending: set[asyncio.Task[None]] = set()
        self._cli: Claude | Codex | None = None  # Once it is ready for prompts.
        self._is_watched = False
        self._early: list[Op] = []
        self._earlier: Sequence[tuple[str, str]] = ()
        self._unsent: list[str] = []
        self._queued = deque[str]()
        self._interrupting: asyncio.TimerHandle | None = None

    def renewed(self, earlier: Sequence[tuple[str, str]]) -> "CliEngine":
        """For the next lease, without what was submitted or told after the last one had ended."""
        self._earlier = earlier
        self._early.clear()
        while not self._events.empty():
            self._events.get_nowait()
        return self

    def submit(self, op: Op) -> None:
        match op:
            case _ if not self._is_watched:
                self._early.append(op)
            case Prompt(text, queued) if self._transcript.in_turn and (queued or self._interrupting):
                self._queued.append(text)
            case Prompt(text):
                if not self._transcript.in_turn:
                    self._events.put_nowait(BecameBusy())
                self._prompt(text)
            case Approve():
                self._transcript.answer(op)
            case Interrupt() if self._transcript.in_turn and not self._interrupting:
                self._interrupt()
            case Quit():
                self._events.put_nowait(EngineClosed())

    async def events(self) -> AsyncGenerator[Event, None]:
        """Leaving it stops a turn that is under way. An idle CLI stays warm."""
        self._is_watched = True
        try:
            while self._early:
                self.submit(self._early.pop(0))
            while not isinstance(event := await self._events.get(), EngineClosed):
                yield self._masked(event)
            yield event
        finally:
            self._is_watched = False
            if self._transcript.in_turn:
                await self.aclose()

    async def aclose(self) -> None:
        self._queued.clear()
        self._stop()
        await self._processes_ended()

    def _masked(self, event: Event) -> Event:
        """What a stream still holds back at its end is in the reply."""
        if isinstance(event, TextStreamed | ThinkingStreamed):
            return replace(event, text=self._streams[type(event)].feed(event.text))
        if isinstance(event, Reply | TurnEnded):
            self._streams.clear()
        return self._masker.mask(event)

    def _prompt(self, text: str) -> None:
        self._pool.leave(self._stop)
        self._transcript.in_turn = True
        self._events.put_nowait(UserMessage(text))
        if self._cli:
            self._cli.prompt(text)
        else:
            self._unsent.append(text)
            self._process = self._process or asyncio.create_task(self._run())

    def _interrupt(self) -> None:
        if self._cli:
            self._interrupting = asyncio.get_running_loop().call_later(INTERRUPT_SECONDS, self._stop)
            self._cli.interrupt()
        else:
            self._stop()

    def _after_turn(self) -> None:
        if self._interrupting:
            self._interrupting.cancel()
            self._interrupting = None
        if self._queued:
            self._prompt(self._queued.popleft())
            return
        self._events.put_nowait(BecameIdle())
        if self._cli:
            self._pool.enter(self._stop)

    def _stop(self, error: str = "") -> None:
        """Ends the process, and the turn if there is one."""
        self._pool.leave(self._stop)
        if process := self._process:
            self._ending.add(process)
            process.add_done_callback(self._ending.discard)
            if process is not asyncio.current_task():
                process.cancel()
        self._process = self._cli = None
        self._unsent.clear()
        self._transcript.end_turn("error" if error else "interrupted", error)

    async def _processes_ended(self) -> None:
        if self._ending:
            await asyncio.wait(self._ending)

    async def _run(self) -> None:
        await self._processes_ended()  # Two must never write to one session.
        agent = self._assignment.agent
        try:
            if problem := (found := await locate(agent)).problem:
                raise TianshuError(problem)
            try:
                await self._start(found.path, saved_session(self._assignment.session_file))
            except _CannotResume as failure:
                advice = "A new one is told the earlier prompts and answers."
                self._events.put_nowait(Announced(f"Cannot resume the session. {failure}\n{advice}", "warning"))
                self._unsent[0] = with_earlier(self._earlier, self._unsent[0])
                await self._start(found.path, "")
        except TianshuError as error:
            self._stop(str(error))
        except OSError as error:
            self._stop(f"Cannot write in {self._assignment.session_file.parent}: {error.strerror}.")

    async def _start(self, program: str, session: str) -> None:
        assignment = self._assignment
        kind = Claude if assignment.agent == "claude" else Codex
        command = [program, *kind.arguments(assignment, session)]
        # Better than codex's own rules against reading, with which it keeps even an approved command in its sandbox.
        if kind is Codex and (hiding := await asyncio.to_thread(without, assignment.secrets)):
            command, assignment = [*hiding, *command], replace(assignment, secrets=())
        environment = {**assignment.environment, **kind.variables(assignment)}
        async with running(assignment.agent, command, assignment.folder, environment) as child:
            # Failing before the process has gone, or a prompt could be sent to it meanwhile.
            self._stop(await self._converse(kind(assignment, child, self._transcript), session))

    async def _converse(self, cli: Claude | Codex, session: str) -> str:
        """Returns why it cannot go on."""
        agent = self._assignment.agent
        try:
            async with asyncio.timeout(START_SECONDS):
                await cli.open(session)
            self._cli = cli
            while self._unsent:
                cli.prompt(self._unsent.pop(0))
            while True:
                if cli.session not in ("", session):
                    session = cli.session
                    save_session(self._assignment.session_file, session)
                await cli.listen()
        except TianshuError as error:
            if session and self._cli is None and self._unsent:
                raise _CannotResume(error) from None
            return str(error)
        except TimeoutError:
            return f"{agent} was not ready after {START_SECONDS} s. Check that it runs by hand on the worker."
        except OSError as error:
            return f"Cannot write {self._assignment.session_file}: {error.strerror}."
        except MALFORMED as error:
            return f"{agent} sent a message that Tianshu cannot read ({error!r}). Update both on the worker."
