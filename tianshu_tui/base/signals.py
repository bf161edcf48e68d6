"""The signals that ask a process to end."""

import asyncio
import signal
from collections.abc import Callable


def ending_signals() -> list[signal.Signals]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]  # As nohup asks.


def when_signalled(then: Callable[[], None]) -> None:
    """`then` is called on the running event loop."""
    loop = asyncio.get_running_loop()
    for number in ending_signals():
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(then))
