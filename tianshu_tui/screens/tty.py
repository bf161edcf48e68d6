"""What Textual's driver lacks: the mouse switch, the window's title, job control, and surviving a closed terminal."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from tianshu_tui.base.text import escape_controls, one_line

if sys.platform == "win32":
    from textual.drivers.windows_driver import WindowsDriver as PlatformDriver
else:
    from textual.drivers.linux_driver import LinuxDriver as PlatformDriver

_TAKES_OSC = os.environ.get("TERM") != "linux"  # The Linux console would print such a sequence.
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class _ErrorIgnoringWriter:
    """Ignores write errors, because Textual's writer thread dies at its first error and the app then hangs."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.fileno = file.fileno

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class TerminalDriver(PlatformDriver):
    """Survives a terminal that has closed, and can switch the mouse on and off while the app runs."""

    def __init__(self, app: Any, **options: Any) -> None:
        super().__init__(app, **options)
        self._file: Any = _ErrorIgnoringWriter(self._file)
        self._title, self._is_running = "", False
        app.driver = self

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call, unused-ignore]
        self.write(_SAVE_TITLE)
        self._title, self._is_running = "", True  # The next frame sets the title again.

    def stop_application_mode(self) -> None:
        self.set_title("")  # This serves terminals that cannot restore a title.
        self.write(_RESTORE_TITLE)
        self._is_running = False
        super().stop_application_mode()

    def set_title(self, title: str) -> None:
        if title != self._title and _TAKES_OSC and self._is_running:
            self._title = title
            self.write(f"\x1b]2;{one_line(escape_controls(title))}\x1b\\")

    def ask_for_background(self) -> None:
        """Only our own input parser knows the answer, and Windows does not use it."""
        if _TAKES_OSC and sys.platform != "win32":
            self.write("\x1b]11;?\x1b\\")

    def capture_mouse(self, captured: bool) -> None:
        self._disable_mouse_support()
        self._mouse = captured
        self._enable_mouse_support()


def when_closed(callback: Callable[[], object]) -> None:
    """Calls `callback` in a thread when the terminal closes. SIGHUP goes to the shell, which may not pass it on."""
    if sys.platform == "linux":

        def watch() -> None:
            terminal = select.poll()
            terminal.register(0, select.POLLHUP)
            if any(flags & select.POLLHUP for _, flags in terminal.poll()):
                with suppress(RuntimeError):  # The event loop may have ended already.
                    callback()

        threading.Thread(target=watch, daemon=True).start()


def stop_until_continued() -> None:
    """Stops the process group as Ctrl+Z would, `uv run` included. It does nothing if no shell could continue it."""
    if sys.platform != "win32":
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)


def silence_if_closed() -> None:
    if not os.isatty(0):
        devnull = os.open(os.devnull, os.O_RDWR)
        for descriptor in (1, 2):
            os.dup2(devnull, descriptor)
