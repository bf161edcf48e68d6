"""What Textual's driver lacks: switching the mouse at run time, job control, and surviving a closed terminal."""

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
        app.driver = self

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
