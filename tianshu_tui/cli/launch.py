"""Starts the app, a headless run or the demo. Each imports its heavy modules late, so the others start faster."""

import re
import shlex
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from tianshu_tui.config.paths import Paths
from tianshu_tui.demo.project import PROMPT
from tianshu_tui.engine.factory import engine_for
from tianshu_tui.engine.options import Options
from tianshu_tui.headless.printers import PRINTERS, TextPrinter, note
from tianshu_tui.headless.result import ExitCode, RunResult
from tianshu_tui.headless.stdin import read_piped_input
from tianshu_tui.presentation.prompt_syntax import is_user_command
from tianshu_tui.presentation.status_text import crash_message
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.interfaces import Engine
from tianshu_tui.protocol.ops import Prompt

remote_option = click.option(
    "--remote/--local", default=None, help="Use your team's server (if one is set), or your own keys."
)


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def prepare_worktree(folder: Path, name: str) -> Path:
    import asyncio

    from tianshu_tui.workspace.git.worktrees import enter_worktree

    folder = asyncio.run(enter_worktree(Paths.around(folder), name))
    click.echo(f"Working in {folder}", err=True)
    return folder


def launch_app(options: Options) -> int:
    from tianshu_tui.app import run_app

    closed, status = run_app(partial(engine_for, options), Paths.around(options.folder))
    if closed.session_id:
        folder_flag = "" if options.folder == Path() else f"-C {shlex.quote(str(options.folder))} "
        click.echo(f"Resume with: tianshu {folder_flag}--resume {closed.session_id}")
    if closed.error:
        raise TianshuError(closed.error)
    return launch_demo() if closed.wants_demo else status


def launch_headless(options: Options, prompt: str, output_format: str, wait_for_stdin: bool) -> int:
    # Piped text is data: it neither starts a `!command` nor becomes a part of one. Nor does it mention files.
    typed_length = len(prompt) if prompt.strip() else None
    is_slash_command = re.match(r"/[\w:-]+(\s|$)", prompt) and not wait_for_stdin
    if not (is_user_command(prompt) or is_slash_command):
        prompt = "\n\n".join(part for part in (prompt, read_piped_input(wait_for_stdin, note)) if part.strip())
        prompt = f" {prompt}" if is_user_command(prompt) else prompt
    result = RunResult(Paths.around(options.folder).project)
    if options.output_schema is not None:
        from tianshu_tui.agent.answer_schema import AnswerSchema

        result.to_required_form = AnswerSchema(options.output_schema).json_in
    full_prompt = Prompt(prompt, verbatim_from=typed_length)
    return _run_and_print(partial(engine_for, options), full_prompt, output_format, result)


def _run_and_print(connect: Callable[[], Engine], prompt: Prompt, output_format: str, result: RunResult) -> int:
    from tianshu_tui.base.threads import run_event_loop
    from tianshu_tui.headless.run import run_headless

    printer = PRINTERS[output_format]()
    if result.to_required_form and isinstance(printer, TextPrinter):
        printer.streams = False
    try:
        if not prompt.text:
            advice = 'Give one with -p "…", or run tianshu in a terminal.'
            result.fail(ExitCode.CANNOT_START, f"There is no prompt. {advice}")
        elif run_event_loop(run_headless(connect(), prompt, printer, result)).wants_demo:
            return launch_demo()
    except BrokenPipeError:
        raise  # Whatever read our output has closed it, and click ends the run quietly.
    except Exception as error:
        traceback.print_exc()
        result.fail(ExitCode.ERROR, crash_message(error))
    result.check_answer()
    printer.finish(result)
    return result.exit_status[0]


def launch_demo() -> int:
    full_screen = has_terminal() and sys.stdout.isatty()
    with tempfile.TemporaryDirectory(prefix="tianshu-demo-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()

        def connect() -> Engine:
            from tianshu_tui.demo.engine import demo_engine

            engine = demo_engine(scratch, attended=full_screen)
            if full_screen:
                engine.submit(Prompt(PROMPT))
            return engine

        if not full_screen:
            return _run_and_print(connect, Prompt(PROMPT), "text", RunResult(scratch))
        from tianshu_tui.app import run_app

        closed, status = run_app(connect, Paths.around(scratch))
        if closed.error:
            raise TianshuError(closed.error)
        return status
