"""Starts an engine behind a front end. Imports wait until they are needed, so that the first frame comes first."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tianshu_tui.engine.choice import engine_for
from tianshu_tui.engine.options import Options
from tianshu_tui.presentation.status_text import crash_message
from tianshu_tui.protocol.errors import TianshuError

if TYPE_CHECKING:
    from tianshu_tui.protocol.ops import Prompt
    from tianshu_tui.protocol.seams import Engine

remote_option = click.option(
    "--remote/--local", default=None, help="Use your team's server (if one is set), or your own keys."
)


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def in_worktree(folder: Path, name: str) -> Path:
    import asyncio

    from tianshu_tui.config.paths import Paths
    from tianshu_tui.workspace.git.worktrees import enter_worktree

    folder = asyncio.run(enter_worktree(Paths.around(folder), name))
    click.echo(f"Working in {folder}", err=True)
    return folder


def launch_app(options: Options) -> int:
    from tianshu_tui.app import run_app
    from tianshu_tui.config.paths import Paths

    closed, status = run_app(partial(engine_for, options), Paths.around(options.folder))
    if closed.session_id:
        import shlex

        elsewhere = "" if options.folder == Path() else f"-C {shlex.quote(str(options.folder))} "
        click.echo(f"Resume with: tianshu {elsewhere}--resume {closed.session_id}")
    if closed.error:
        raise TianshuError(closed.error)
    return play_demo() if closed.wants_demo else status


def launch_headless(options: Options, prompt: str, output_format: str, wait_for_stdin: bool) -> int:
    from tianshu_tui.config.paths import Paths
    from tianshu_tui.headless.printers import note
    from tianshu_tui.headless.stdin import piped_input
    from tianshu_tui.presentation.prompt_syntax import is_own_command
    from tianshu_tui.protocol.ops import Prompt

    # Piped text is data: it neither starts a `!command` nor becomes a part of one. Nor does it mention files.
    typed = len(prompt) if prompt.strip() else None
    is_slash_command = re.match(r"/[\w:-]+(\s|$)", prompt) and not wait_for_stdin
    if not (is_own_command(prompt) or is_slash_command):
        prompt = "\n\n".join(part for part in (prompt, piped_input(wait_for_stdin, note)) if part.strip())
        prompt = f" {prompt}" if is_own_command(prompt) else prompt
    whole = Prompt(prompt, verbatim_from=typed)
    return print_run(partial(engine_for, options), whole, output_format, Paths.around(options.folder).project)


def print_run(connect: "Callable[[], Engine]", prompt: "Prompt", output_format: str, project: Path) -> int:
    import asyncio
    import traceback

    from tianshu_tui.headless.printers import PRINTERS
    from tianshu_tui.headless.result import Exit, Result
    from tianshu_tui.headless.run import run_headless

    printer, result = PRINTERS[output_format](), Result(project)
    try:
        if not prompt.text:
            result.fail(Exit.CANNOT_START, 'There is no prompt. Give one with -p "…", or run tianshu in a terminal.')
        elif asyncio.run(run_headless(connect(), prompt, printer, result)).wants_demo:
            return play_demo()
    except BrokenPipeError:
        raise  # The reader has gone, and click ends the run quietly.
    except Exception as error:
        traceback.print_exc()
        result.fail(Exit.ERROR, crash_message(error))
    printer.finish(result)
    return result.ending[0]


def play_demo() -> int:
    from tianshu_tui.cli.demo import play

    return play()
