"""One prompt, from submission to exit code."""

import asyncio
import contextlib
import signal

from tianshu_tui.headless.asking import TerminalAsker, ask_approval
from tianshu_tui.headless.printers import Printer
from tianshu_tui.headless.result import Exit, Result
from tianshu_tui.protocol.events import ApprovalRequested, BecameIdle, EngineClosed, QuestionAsked
from tianshu_tui.protocol.ops import Answer, Approve, Prompt, Quit
from tianshu_tui.protocol.seams import Engine

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


async def run_headless(engine: Engine, prompt: Prompt, printer: Printer, result: Result) -> EngineClosed:
    loop = asyncio.get_running_loop()

    def interrupt() -> None:
        result.fail(Exit.INTERRUPTED, "Interrupted.")
        engine.submit(Quit())

    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As nohup asks.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(interrupt))

    closed = EngineClosed()
    engine.submit(prompt)
    async with contextlib.aclosing(engine.events()) as events:
        async for event in events:
            result.apply(event)
            printer.show(event)
            match event:
                case ApprovalRequested():
                    engine.submit(Approve(event.request_id, ask_approval(event)))
                case QuestionAsked(request_id, question, choices, default, typed):
                    answer = await TerminalAsker().ask(question, choices, default=default, typed=typed)
                    engine.submit(Answer(request_id, answer))
                case BecameIdle():
                    engine.submit(Quit())
                case EngineClosed():
                    closed = event
    return closed
