"""Submits one prompt to an engine, and handles its events until it closes."""

import contextlib

import click

from tianshu_tui.base.signals import on_exit_signal
from tianshu_tui.headless.printers import Printer
from tianshu_tui.headless.questions import TerminalAsker, ask_approval
from tianshu_tui.headless.result import ExitCode, RunResult
from tianshu_tui.protocol.events import ApprovalRequested, BecameIdle, EngineClosed, QuestionAsked
from tianshu_tui.protocol.interfaces import Engine
from tianshu_tui.protocol.ops import Answer, Approve, Prompt, Quit


async def run_headless(engine: Engine, prompt: Prompt, printer: Printer, result: RunResult) -> EngineClosed:
    def interrupt() -> None:
        result.fail(ExitCode.INTERRUPTED, "Interrupted.")
        engine.submit(Quit())

    on_exit_signal(interrupt)

    closed = EngineClosed()
    engine.submit(prompt)
    async with contextlib.aclosing(engine.events()) as events:
        async for event in events:
            result.apply(event)
            printer.show(event)
            match event:
                case ApprovalRequested() | QuestionAsked():
                    try:
                        engine.submit(await _answer(event))
                    except click.Abort:
                        interrupt()
                case BecameIdle():
                    engine.submit(Quit())
                case EngineClosed():
                    closed = event
    return closed


async def _answer(request: ApprovalRequested | QuestionAsked) -> Approve | Answer:
    if isinstance(request, ApprovalRequested):
        return Approve(request.request_id, ask_approval(request))
    text = await TerminalAsker().ask(request.question, request.choices, default=request.default, typed=request.typed)
    return Answer(request.request_id, text)
