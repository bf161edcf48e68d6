"""A task's terminal: one shell on a PTY, which outlasts its viewers. Unix only.

A viewer sends a line of JSON for each `TerminalInput`, and is sent one for each `Frame`.
"""

import asyncio
import codecs
import os
import pwd
import signal
import subprocess
import sys
import termios
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.values import Value
from tianshu_tui.worker.relay.display import Display, FrameTracker
from tianshu_tui.worker.relay.pipes import Pipe, send_json_line
from tianshu_tui.workspace.servers import end_processes
from tianshu_tui.workspace.shell import tree

assert sys.platform != "win32"

FRAME_SECONDS = 1 / 60
HANG_UP_SECONDS = 1
MAX_INPUT_BYTES = 4 * 1024 * 1024
_READ_BYTES = 1024  # Emulating this much takes a few milliseconds.
_INTERACTIVE_VARIABLES = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "GIT_TERMINAL_PROMPT": "1"}
# This runs as a program, since Python is not safe between fork and exec. It resets signals that a service ignores.
_SHELL_LAUNCHER = """
import os, signal, sys
os.login_tty(0)
for name in "HUP INT QUIT PIPE TERM XFSZ".split():
    signal.signal(getattr(signal, "SIG" + name), signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""

Dimension = Annotated[int, msgspec.Meta(ge=2, le=500)]


class TerminalInput(Value):
    keys: str = ""
    size: tuple[Dimension, Dimension] | None = None  # Columns and rows.


class TaskTerminal:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._display = Display(80, 24, self._send_keys)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._pending_input = bytearray()
        self._viewers: set[asyncio.Event] = set()
        self._mark = tree.new_mark()
        self.has_ended = False
        self._master, slave = os.openpty()
        try:
            termios.tcsetwinsize(slave, (24, 80))
            shell = environment.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
            self._shell = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _SHELL_LAUNCHER, shell],
                stdin=slave,
                cwd=folder,
                env={"LANG": "C.UTF-8", **environment, **_INTERACTIVE_VARIABLES, tree.MARK: self._mark},
                start_new_session=True,
            )
        except BaseException:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        os.set_blocking(self._master, False)
        self._loop.add_reader(self._master, self._read)
        self._poll_timer = self._loop.call_soon(self._poll_shell)

    async def serve(self, viewer: Pipe) -> None:
        """Serves the viewer until it leaves or the shell ends."""
        self._viewers.add(changed := asyncio.Event())
        try:
            await run_until_first_ends(self._send_frames(viewer, changed), self._receive_input(viewer))
        finally:
            self._viewers.remove(changed)

    async def aclose(self) -> None:
        """Sends SIGHUP, and then ends the processes that ignore it."""
        self._hang_up()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._shell.wait, HANG_UP_SECONDS)
        await asyncio.to_thread(end_processes, self._mark)
        self._shell.kill()
        await asyncio.to_thread(self._shell.wait)

    async def _send_frames(self, viewer: Pipe, changed: asyncio.Event) -> None:
        view = FrameTracker(self._display)
        while not self.has_ended:
            changed.clear()
            await send_json_line(viewer, view.next_frame())
            await asyncio.sleep(FRAME_SECONDS)
            await changed.wait()
        await send_json_line(viewer, view.next_frame())
        await send_json_line(viewer, {"ended": "The shell has ended."})

    async def _receive_input(self, viewer: Pipe) -> None:
        rest = b""
        with suppress(ValueError, RecursionError):
            while len(rest) < MAX_INPUT_BYTES and (data := await viewer.read()):
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    self._apply_input(msgspec.json.decode(line, type=TerminalInput))

    def _apply_input(self, message: TerminalInput) -> None:
        if message.size and not self.has_ended:
            self._display.fit(*message.size)
            termios.tcsetwinsize(self._master, message.size[::-1])
            self._notify_viewers()
        self._send_keys(message.keys)

    def _send_keys(self, keys: str) -> None:
        if keys and not self.has_ended and len(self._pending_input) < MAX_INPUT_BYTES:
            self._pending_input += keys.encode()
            self._loop.add_writer(self._master, self._write)

    def _write(self) -> None:
        try:
            del self._pending_input[: os.write(self._master, self._pending_input)]
        except BlockingIOError:
            return
        except OSError:
            self._pending_input.clear()
        if not self._pending_input:
            self._loop.remove_writer(self._master)

    def _read(self) -> None:
        try:
            data = os.read(self._master, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:  # How Linux reports the end of a PTY.
            data = b""
        self._display.feed(self._decode(data))
        if data:
            self._notify_viewers()
        else:
            self._hang_up()

    def _poll_shell(self) -> None:
        """A background job can keep the PTY open after the shell has gone."""
        self._poll_timer = self._loop.call_later(1, self._poll_shell if self._shell.poll() is None else self._hang_up)

    def _hang_up(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._poll_timer.cancel()
            self._loop.remove_reader(self._master)
            self._loop.remove_writer(self._master)
            os.close(self._master)
            self._shell.send_signal(signal.SIGHUP)
            self._notify_viewers()

    def _notify_viewers(self) -> None:
        for changed in self._viewers:
            changed.set()
