"""Runs an agent CLI as an `Engine`. A prompt starts the CLI's process if none is running."""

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
from tianshu_tui.worker.agents.claude import ClaudeDriver
from tianshu_tui.worker.agents.cli_config import CliConfig, save_session, saved_session
from tianshu_tui.worker.agents.codex import CodexDriver
from tianshu_tui.worker.agents.discovery import MALFORMED_ERRORS, locate_cli
from tianshu_tui.worker.agents.pool import WarmPool
from tianshu_tui.worker.agents.transcript import CliTranscript
from tianshu_tui.worker.confinement import hide_files_prefix
from tianshu_tui.worker.instructions import with_history
from tianshu_tui.worker.json_process import start_process
from tianshu_tui.workspace.sandbox.environment import SECRET_NAME

START_SECONDS = 120
INTERRUPT_SECONDS = 10  # A CLI that ignores an interrupt for this long is ended.


class _CannotResume(Exception):
    """The CLI cannot resume the session, as when it has deleted its old ones."""


class CliEngine:
    def __init__(self, config: CliConfig, pool: WarmPool) -> None:
        self._config = config
        self._pool = pool
        self._events = asyncio.Queue[Event]()
        self._masker = Masker(TEXT_FIELDS)
        for name, value in config.environment.items():
            if SECRET_NAME.search(name):
                self._masker.add_key(name, value)
        self._streams = defaultdict[type, MaskedStream](lambda: MaskedStream(self._masker))
        self._transcript = CliTranscript(self._events.put_nowait, self._after_turn)
        self._process: asyncio.Task[None] | None = None
        self._exiting: set[asyncio.Task[None]] = set()
        self._cli: ClaudeDriver | CodexDriver | None = None  # It is set once the CLI is ready for prompts.
        self._has_reader = False
        self._early_ops: list[Op] = []
        self._history: Sequence[tuple[str, str]] = ()
        self._unsent: list[str] = []
        self._queued = deque[str]()
        self._interrupt_timer: asyncio.TimerHandle | None = None

    def reset(self, history: Sequence[tuple[str, str]]) -> "CliEngine":
        """Prepares for the next lease, dropping the ops and events that came after the last one ended."""
        self._history = history
        self._early_ops.clear()
        while not self._events.empty():
            self._events.get_nowait()
        return self

    def submit(self, op: Op) -> None:
        match op:
            case _ if not self._has_reader:
                self._early_ops.append(op)
            case Prompt(text, queued) if self._transcript.in_turn and (queued or self._interrupt_timer):
                self._queued.append(text)
            case Prompt(text):
                if not self._transcript.in_turn:
                    self._events.put_nowait(BecameBusy())
                self._prompt(text)
            case Approve():
                self._transcript.answer(op)
            case Interrupt() if self._transcript.in_turn and not self._interrupt_timer:
                self._interrupt()
            case Quit():
                self._events.put_nowait(EngineClosed())

    async def events(self) -> AsyncGenerator[Event, None]:
        """Closing the iterator stops a running turn. An idle CLI keeps running."""
        self._has_reader = True
        try:
            while self._early_ops:
                self.submit(self._early_ops.pop(0))
            while not isinstance(event := await self._events.get(), EngineClosed):
                yield self._masked(event)
            yield event
        finally:
            self._has_reader = False
            if self._transcript.in_turn:
                await self.aclose()

    async def aclose(self) -> None:
        self._queued.clear()
        self._stop()
        await self._wait_for_exits()

    def _masked(self, event: Event) -> Event:
        """Text that a masked stream still holds back at its end is not lost, because the reply repeats it."""
        if isinstance(event, TextStreamed | ThinkingStreamed):
            return replace(event, text=self._streams[type(event)].feed(event.text))
        if isinstance(event, Reply | TurnEnded):
            self._streams.clear()
        return self._masker.mask(event)

    def _prompt(self, text: str) -> None:
        self._pool.remove(self._stop)
        self._transcript.in_turn = True
        self._events.put_nowait(UserMessage(text))
        if self._cli:
            self._cli.prompt(text)
        else:
            self._unsent.append(text)
            self._process = self._process or asyncio.create_task(self._run())

    def _interrupt(self) -> None:
        if self._cli:
            self._interrupt_timer = asyncio.get_running_loop().call_later(INTERRUPT_SECONDS, self._stop)
            self._cli.interrupt()
        else:
            self._stop()

    def _after_turn(self) -> None:
        if self._interrupt_timer:
            self._interrupt_timer.cancel()
            self._interrupt_timer = None
        if self._queued:
            self._prompt(self._queued.popleft())
            return
        self._events.put_nowait(BecameIdle())
        if self._cli:
            self._pool.add(self._stop)

    def _stop(self, error: str = "") -> None:
        """Ends the process, and the turn if there is one."""
        self._pool.remove(self._stop)
        if process := self._process:
            self._exiting.add(process)
            process.add_done_callback(self._exiting.discard)
            if process is not asyncio.current_task():
                process.cancel()
        self._process = self._cli = None
        self._unsent.clear()
        self._transcript.end_turn("error" if error else "interrupted", error)

    async def _wait_for_exits(self) -> None:
        if self._exiting:
            await asyncio.wait(self._exiting)

    async def _run(self) -> None:
        await self._wait_for_exits()  # Two processes must never write to one session.
        agent = self._config.agent
        try:
            if problem := (found := await locate_cli(agent)).problem:
                raise TianshuError(problem)
            try:
                await self._start(found.path, saved_session(self._config.session_file))
            except _CannotResume as failure:
                advice = "A new one is told the earlier prompts and answers."
                self._events.put_nowait(Announced(f"Cannot resume the session. {failure}\n{advice}", "warning"))
                self._unsent[0] = with_history(self._history, self._unsent[0])
                await self._start(found.path, "")
        except TianshuError as error:
            self._stop(str(error))
        except OSError as error:
            self._stop(f"Cannot write in {self._config.session_file.parent}: {error.strerror}.")

    async def _start(self, program: str, session: str) -> None:
        config = self._config
        driver = ClaudeDriver if config.agent == "claude" else CodexDriver
        command = [program, *driver.arguments(config, session)]
        # This is better than codex's own deny rules, with which even an approved command stays in its sandbox.
        if driver is CodexDriver and (prefix := await asyncio.to_thread(hide_files_prefix, config.secrets)):
            command, config = [*prefix, *command], replace(config, secrets=())
        environment = {**config.environment, **driver.variables(config)}
        async with start_process(config.agent, command, config.folder, environment) as child:
            # The turn is ended before the process is, or a prompt could be sent to a process that is exiting.
            self._stop(await self._exchange_messages(driver(config, child, self._transcript), session))

    async def _exchange_messages(self, cli: ClaudeDriver | CodexDriver, session: str) -> str:
        """Exchanges messages with the CLI until that fails, and returns the reason."""
        agent = self._config.agent
        try:
            async with asyncio.timeout(START_SECONDS):
                await cli.open(session)
            self._cli = cli
            while self._unsent:
                cli.prompt(self._unsent.pop(0))
            while True:
                if cli.session not in ("", session):
                    session = cli.session
                    save_session(self._config.session_file, session)
                await cli.handle_next_message()
        except TianshuError as error:
            if session and self._cli is None and self._unsent:
                raise _CannotResume(error) from None
            return str(error)
        except TimeoutError:
            return f"{agent} was not ready after {START_SECONDS} s. Check that it runs by hand on the worker."
        except OSError as error:
            return f"Cannot write {self._config.session_file}: {error.strerror}."
        except MALFORMED_ERRORS as error:
            return f"{agent} sent a message that Tianshu cannot read ({error!r}). Update both on the worker."
