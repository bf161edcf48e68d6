"""Supervises one running command. Its output is read on a thread, so that a flood cannot block the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from tianshu_tui.protocol.events import Event, TerminalPrinted, TerminalWaiting
from tianshu_tui.protocol.tools import CallContext
from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.check_commands import CheckHandling
from tianshu_tui.workspace.shell.idle import IdleWatch
from tianshu_tui.workspace.shell.keyboard import CommandInput
from tianshu_tui.workspace.shell.live_output import FRAME_SECONDS, LiveOutput
from tianshu_tui.workspace.shell.output_buffer import OutputBuffer
from tianshu_tui.workspace.shell.process import Process, TerminalSize
from tianshu_tui.workspace.shell.screen import OutputScreen
from tianshu_tui.workspace.shell.script_file import ScriptFile

StopReason = Literal["stopped", "timed out", "needed input", "left watching"]

_JOB_TICK_SECONDS = 0.1
_TYPING_TICK_SECONDS = 0.005
_TYPING_SECONDS = 5.0
_JOB_BYTES_PER_SECOND = 16 << 20  # This keeps a job that floods its output from starving the app of CPU.
_CHILD_EXIT_SECONDS = 0.1
_EXIT_POLL_SECONDS = 0.01
_GRACE_SECONDS = 0.5
_KILL_SECONDS = 2.0
_SIGPIPE_CODE = 141


class CommandRun:
    def __init__(
        self,
        process: Process,
        script: ScriptFile,
        size: TerminalSize,
        context: CallContext,
        *,
        attended: bool,
        folds: bool,
    ) -> None:
        self.size = size
        self.stopped: StopReason | None = None
        self.watched = False  # `blocked_on_input` is only updated while the model waits for this job.
        self.blocked_on_input = False
        self.has_new_output = False
        self.left_children = False
        self.only_waits = False  # It has left the foreground because its work seems done.
        self.may_be_watching = False  # It is a check that has left the foreground because it is idle.
        self.survivors: list[int] = []  # Pids that could not be killed, such as another user's.
        self.returned = asyncio.Event()  # The shell has exited or was killed.
        self.outlasted = asyncio.Event()  # It has left the foreground at its timeout, and goes on.
        self.ended = asyncio.Event()  # None of its processes runs any more.
        self.script = script
        self.sandboxed = context.sandboxed
        self.on_end: list[Callable[[], None]] = []
        self.keyboard = CommandInput(process, self._emit_waiting if attended else None, time.monotonic())
        self._process = process
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._live = LiveOutput(self._emit_printed, context.masker)
        self._screen = OutputScreen(size, keeps_alternate=not context.own)
        self._buffer = OutputBuffer(context.artifacts, context.masker, self.keyboard.typed_lines, folds=folds)
        self._text_lock = threading.Lock()
        self._error: Exception | None = None

    def start(self, timeout_s: float | None, *, background: bool, may_outlast: bool, handling: CheckHandling) -> None:
        self._background, self._may_outlast = background, may_outlast
        self._is_check, self._is_piped = handling.is_check, bool(handling.piped)
        self._started_at, self._timeout_s = time.monotonic(), timeout_s or float("inf")
        threading.Thread(target=self._supervise, name="command", daemon=True).start()

    def stop(self, reason: StopReason = "stopped") -> None:
        if not self.ended.is_set():
            self.stopped = self.stopped or reason

    @property
    def status(self) -> int | None:
        return self._process.status

    @property
    def piped_failure(self) -> int:
        """The exit code of a check that failed before a pipe, or 0. A reader such as `head` causes SIGPIPE."""
        return next((code for code in self.script.piped_codes.values() if code not in (0, _SIGPIPE_CODE)), 0)

    async def take_text(self) -> str:
        """Returns the output since the last call."""
        if self._error:
            raise self._error
        return self._take_text() if self.ended.is_set() else await asyncio.to_thread(self._take_text)

    def last_lines(self) -> list[str]:
        """Returns recent lines to show the user, without marking them as read by the model."""
        with self._text_lock:
            return self._context.masker.mask(self._buffer.recent + self._screen.text).rstrip().splitlines()

    def _take_text(self) -> str:
        with self._text_lock:
            self.has_new_output = False
            self._buffer.add(self._screen.flush())
            return self._buffer.take()

    def _supervise(self) -> None:
        try:
            self._wait_for_shell()
            if not self.stopped and not self._all_exit_within(_CHILD_EXIT_SECONDS):
                self._wait_for_children()
            if self.stopped:
                self._kill_tree()
            self._drain(0)
        except Exception as error:
            self._error = error
        finally:
            self._process.kill()
            self._leave_foreground()
            self.script.collect()
            with self._text_lock:
                self._buffer.add(self._screen.flush(final=True), final=True)
                self._buffer.close()
            self._post(self._mark_ended)
            self._process.close()

    def _mark_ended(self) -> None:
        self.ended.set()
        self.returned.set()
        for callback in self.on_end:
            callback()

    def _wait_for_shell(self) -> None:
        polled_at = time.monotonic()
        idle = IdleWatch(self._process, self.last_lines, polled_at)
        while self.status is None and not self.stopped:
            typing = time.monotonic() - self.keyboard.typed_at < _TYPING_SECONDS
            tick = _TYPING_TICK_SECONDS if typing else FRAME_SECONDS
            printed = self._drain(_JOB_TICK_SECONDS if self._background else tick)
            now = time.monotonic()
            if self.status is not None:
                return
            if now >= max(self._started_at, self.keyboard.typed_at) + self._timeout_s:
                self._time_out()
            elif not self._background:
                self.keyboard.update(now, printed)
                if self.keyboard.gave_up:
                    self.stop("needed input")
                elif not self._context.own and (idleness := idle.check(now, active=printed or typing)):
                    self._return_early(is_sure=idleness == "watches")
            elif self.watched and now - polled_at >= _JOB_TICK_SECONDS:
                polled_at, wait = now, self._process.waiting()
                self.blocked_on_input = bool(wait and wait.blocked)

    def _time_out(self) -> None:
        wait = self._process.waiting()
        if self._may_outlast and not (wait and wait.blocked):  # A job can get no input, so it would never end.
            self._become_job()
        else:
            self.stop("timed out")

    def _return_early(self, *, is_sure: bool) -> None:
        """A check's watch mode is ended, or it would run again at each edit. A quiet check may just be slow."""
        if self._may_outlast and not self._is_check:
            self.only_waits = True
            self._become_job()
        elif is_sure and self._is_check:
            self.stop("left watching")
        elif self._may_outlast and self._is_piped:  # The pipe holds back what would tell.
            self.may_be_watching = True
            self._become_job()

    def _become_job(self) -> None:
        self._timeout_s = float("inf")
        self._leave_foreground()
        self._post(self.outlasted.set)

    def _wait_for_children(self) -> None:
        self.left_children = True
        self._leave_foreground()
        self.script.collect()
        self._post(self.returned.set)
        while not self.stopped and (members := self._process.members()):
            while not self.stopped and any(map(tree.is_alive, members)):
                self._drain_for(_JOB_TICK_SECONDS)

    def _leave_foreground(self) -> None:
        self._live.flush(self.size.rows, final=True)
        self.keyboard.release()
        self._background = True

    def _all_exit_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._process.members():
            if time.monotonic() >= deadline:
                return False
            self._drain_for(_EXIT_POLL_SECONDS)
        return True

    def _kill_tree(self) -> None:
        """Sends SIGTERM before SIGKILL, so that programs can remove their lock files."""
        members = self._process.members(thorough=True)
        tree.terminate(members, force=False)
        self._wait_for_exit(members, time.monotonic() + _GRACE_SECONDS)
        deadline = time.monotonic() + _KILL_SECONDS
        while members and time.monotonic() < deadline:  # They may have started others meanwhile.
            tree.terminate(members, force=True)
            self._wait_for_exit(members, deadline)
            members = self._process.members(thorough=True)
        self.survivors = [member.pid for member in members]

    def _wait_for_exit(self, members: tree.Processes, deadline: float) -> None:
        while any(map(tree.is_alive, members)) and time.monotonic() < deadline:
            self._drain_for(_EXIT_POLL_SECONDS)

    def _drain_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._drain(left)

    def _drain(self, timeout: float) -> bool:
        if self._screen.size != self.size:
            self._screen.size = self.size
            self._process.resize(self.size)
        if data := self._process.read(timeout):
            with self._text_lock:
                self._buffer.add(self._screen.feed(data))
                self.has_new_output = True
        if not self._background:
            self._live.add(data, time.monotonic(), self.size.rows)
        elif data:
            time.sleep(len(data) / _JOB_BYTES_PER_SECOND)
        return bool(data)

    def _emit_waiting(self, waiting: bool, echo: bool) -> None:
        self._post(self._context.emit, TerminalWaiting(self._context.call_id, waiting, echo))

    def _emit_printed(self, text: str, skipped: bool) -> None:
        self._post(self._context.emit, TerminalPrinted(self._context.call_id, text, skipped, self._process.raw))

    def _post(self, callback: Callable[..., None], *events: Event) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback, *events)
