"""The terminal window, where Textual's driver leaves off: the mouse, job control, and a window that closes."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

if sys.platform == "win32":
    from textual.drivers.windows_driver import WindowsDriver as PlatformDriver
else:
    from textual.drivers.linux_driver import LinuxDriver as PlatformDriver


class _Output:
    """Textual's writing thread dies at its first error, and the app then hangs behind it."""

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
        self._file: Any = _Output(self._file)
        app.driver = self

    def capture_mouse(self, captured: bool) -> None:
        self._disable_mouse_support()
        self._mouse = captured
        self._enable_mouse_support()


def when_closed(then: Callable[[], object]) -> None:
    """SIGHUP goes to the shell, and not every shell passes it on. `then` is called in a thread."""
    if sys.platform == "linux":

        def watch() -> None:
            terminal = select.poll()
            terminal.register(0, select.POLLHUP)
            if any(happened & select.POLLHUP for _, happened in terminal.poll()):
                with suppress(RuntimeError):  # The event loop may have ended already.
                    then()

        threading.Thread(target=watch, daemon=True).start()


def stop_until_continued() -> None:
    """As Ctrl+Z would: it stops a launcher such as `uv run` too, and does nothing where no shell could continue us."""
    if sys.platform != "win32":
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.killpg(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)


def silence_if_closed() -> None:
    if not os.isatty(0):
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)
