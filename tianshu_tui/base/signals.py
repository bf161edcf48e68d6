"""Handles the signals that ask a process to exit."""

import asyncio
import signal
from collections.abc import Callable


def exit_signals() -> list[signal.Signals]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]  # nohup ignores SIGHUP.


def on_exit_signal(callback: Callable[[], None]) -> None:
    """Calls `callback` on the running event loop when such a signal arrives."""
    loop = asyncio.get_running_loop()
    for number in exit_signals():
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
