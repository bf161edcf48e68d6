"""One command from start to end. A thread of its own drains it, so that no flood can hold up the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from tianshu_tui.protocol.events import Event, TerminalPrinted, TerminalWaiting
from tianshu_tui.protocol.tools import CallContext
from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.keyboard import Keyboard
from tianshu_tui.workspace.shell.live import FRAME_SECONDS, LiveOutput
from tianshu_tui.workspace.shell.screen import Screen
from tianshu_tui.workspace.shell.script import Script
from tianshu_tui.workspace.shell.spawn import Process, Size
from tianshu_tui.workspace.shell.spool import Spool

if TYPE_CHECKING:
    import psutil

Stop = Literal["stopped", "timed out", "needed input"]

_JOB_TICK_SECONDS = 0.1
_TYPING_TICK_SECONDS = 0.005
_TYPING_SECONDS = 5.0
_JOB_BYTES_PER_SECOND = 16 << 20  # A runaway job must leave the processor to the app.
_STRAGGLER_SECONDS = 0.1
_GRACE_SECONDS = 0.5
_KILL_SECONDS = 2.0


class Run:
    def __init__(self, process: Process, script: Script, size: Size, context: CallContext, *, attended: bool) -> None:
        self.size = size
        self.stopped: Stop | None = None
        self.watched = False  # Whether the model is waiting for this job, which keeps `blocked_on_input` current.
        self.blocked_on_input = False
        self.has_news = False
        self.left_processes = False
        self.survivors: list[int] = []  # What could not be ended, such as another user's processes.
        self.returned = asyncio.Event()  # The shell has exited, or the tree has been ended.
        self.ended = asyncio.Event()  # Nothing of it runs any more.
        self.script = script
        self.sandboxed = context.sandboxed
        self.on_end: Callable[[], None] = lambda: None
        self.keyboard = Keyboard(process, self._tell_waiting if attended else None, time.monotonic())
        self._process = process
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._live = LiveOutput(
            lambda text, skipped: self._emit(TerminalPrinted(context.call_id, text, skipped, process.raw)),
            context.masker,
        )
        self._screen = Screen(size, keeps_alternate=not context.own)
        self._spool = Spool(context.artifacts, context.masker)
        self._text_lock = threading.Lock()
        self._fault: Exception | None = None

    def start(self, timeout_s: float | None, *, background: bool) -> None:
        self._background = background
        self._began, self._timeout_s = time.monotonic(), timeout_s or float("inf")
        threading.Thread(target=self._supervise, name="command", daemon=True).start()

    def stop(self, why: Stop = "stopped") -> None:
        if not self.ended.is_set():
            self.stopped = self.stopped or why

    @property
    def status(self) -> int | None:
        return self._process.status

    async def take_text(self) -> str:
        """What it has printed since the last time."""
        if self._fault:
            raise self._fault
        return self._take_text() if self.ended.is_set() else await asyncio.to_thread(self._take_text)

    def last_lines(self) -> list[str]:
        """For a person, so the model's next look misses none of them."""
        with self._text_lock:
            return self._context.masker.mask(self._spool.recent + self._screen.text).rstrip().splitlines()

    def _take_text(self) -> str:
        with self._text_lock:
            self.has_news = False
            self._spool.add(self._screen.flush())
            return self._spool.take()

    def _supervise(self) -> None:
        try:
            self._follow_shell()
            if not self.stopped and not self._empties_within(_STRAGGLER_SECONDS):
                self._follow_leftovers()
            if self.stopped:
                self._end_tree()
            self._drain(0)
        except Exception as error:
            self._fault = error
        finally:
            self._process.end()
            self._leave_foreground()
            with self._text_lock:
                self._spool.add(self._screen.flush(final=True), final=True)
                self._spool.close()
            self._post(self._mark_ended)
            self._process.close()

    def _mark_ended(self) -> None:
        self.ended.set()
        self.returned.set()
        self.on_end()

    def _follow_shell(self) -> None:
        looked_at = time.monotonic()
        while self.status is None and not self.stopped:
            typing = time.monotonic() - self.keyboard.typed_at < _TYPING_SECONDS
            tick = _TYPING_TICK_SECONDS if typing else FRAME_SECONDS
            printed = self._drain(_JOB_TICK_SECONDS if self._background else tick)
            now = time.monotonic()
            if self.status is not None:
                return
            if now >= max(self._began, self.keyboard.typed_at) + self._timeout_s:
                self.stop("timed out")
            elif not self._background:
                self.keyboard.tend(now, printed)
                if self.keyboard.hopeless:
                    self.stop("needed input")
            elif self.watched and now - looked_at >= _JOB_TICK_SECONDS:
                looked_at, wait = now, self._process.waiting()
                self.blocked_on_input = bool(wait and wait.blocked)

    def _follow_leftovers(self) -> None:
        self.left_processes = True
        self._leave_foreground()
        self._post(self.returned.set)
        while not self.stopped and (members := self._process.members()):
            while not self.stopped and any(map(tree.is_alive, members)):
                self._drain_for(_JOB_TICK_SECONDS)

    def _leave_foreground(self) -> None:
        self._live.flush(self.size.rows, final=True)
        self.keyboard.release()
        self.script.collect()
        self._background = True

    def _empties_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._process.members():
            if time.monotonic() >= deadline:
                return False
            self._drain_for(0.01)
        return True

    def _end_tree(self) -> None:
        """Asks first, so that programs can remove their lock files."""
        members = self._process.members(thorough=True)
        tree.end(members, force=False)
        self._outlast(members, time.monotonic() + _GRACE_SECONDS)
        deadline = time.monotonic() + _KILL_SECONDS
        while members and time.monotonic() < deadline:  # They may have started others meanwhile.
            tree.end(members, force=True)
            self._outlast(members, deadline)
            members = self._process.members(thorough=True)
        self.survivors = [member.pid for member in members]

    def _outlast(self, members: "list[psutil.Process]", deadline: float) -> None:
        pause = 0.002
        while any(map(tree.is_alive, members)) and time.monotonic() < deadline:
            self._drain_for(pause)
            pause = min(pause * 2, _JOB_TICK_SECONDS)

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
                self._spool.add(self._screen.feed(data))
                self.has_news = True
        if not self._background:
            self._live.add(data, time.monotonic(), self.size.rows)
        elif data:
            time.sleep(len(data) / _JOB_BYTES_PER_SECOND)
        return bool(data)

    def _tell_waiting(self, waiting: bool, echo: bool) -> None:
        self._emit(TerminalWaiting(self._context.call_id, waiting, echo))

    def _emit(self, event: Event) -> None:
        self._post(lambda: self._context.emit(event))

    def _post(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)
