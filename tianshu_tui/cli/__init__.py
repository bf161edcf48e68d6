"""The `tianshu` command. `main` picks a module from the table in `subcommands`, runs it and reports its errors.

`run` is the command without a subcommand. `launch` starts the app, a headless run or the demo.
"""

import contextlib
import io
import os
import sys
from typing import NoReturn

import click

from tianshu_tui.base.garbage_collector import tune_garbage_collector
from tianshu_tui.cli.completion import COMPLETE_VARIABLE, complete
from tianshu_tui.cli.subcommands import SUBCOMMANDS, load
from tianshu_tui.headless.printers import PRINTERS
from tianshu_tui.headless.result import ExitCode, RunResult
from tianshu_tui.protocol.errors import TianshuError

_FLAG_HINTS = {"-c": "--continue", "-r": "--resume", "-v": "--version", "--print": "-p", "--permission-mode": "--mode"}


def main() -> NoReturn:
    tune_garbage_collector()
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a pipe or a file would get the local code page, which cannot hold most text.
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        sys.exit(complete(instruction))
    arguments = sys.argv[1:]
    if arguments[:1] == ["help"] and set(arguments[1:2]) <= set(SUBCOMMANDS):
        arguments = [*arguments[1:], "--help"]
    name = arguments.pop(0) if arguments and arguments[0] in SUBCOMMANDS else ""
    command, program = load(name or "run"), f"tianshu {name}".strip()
    try:
        code = command.main(arguments, program, standalone_mode=False, help_option_names=["-h", "--help"]) or 0
    except click.UsageError as error:
        problem = error.format_message()
        if not name and isinstance(error, click.NoSuchOption) and error.option_name in _FLAG_HINTS:
            problem = f"{error.message} Did you mean '{_FLAG_HINTS[error.option_name]}'?"
        failed = error.ctx.command_path if error.ctx else program
        code = _report(f"{problem} See `{failed} --help`.", 1, arguments)
    except click.ClickException as error:
        code = _report(error.format_message(), 1, arguments)
    except TianshuError as error:
        code = _report(str(error), 1, arguments)
    except OSError as error:
        advice = "Check that the current folder exists and that the output can be written."
        code = _report(f"{error}. {advice}", 1, arguments)
    except (click.Abort, KeyboardInterrupt):
        code = _report("Interrupted.", 130, arguments)
    sys.exit(code)


def _report(error: str, code: int, arguments: list[str]) -> int:
    """Prints the error in the requested output format, even when the flags could not be parsed."""
    words = " ".join(arguments).replace("--output-format=", "--output-format ") + " "
    wanted = next((name for name in PRINTERS if f"--output-format {name} " in words), "text")
    result = RunResult()
    result.fail(ExitCode(code), error)
    with contextlib.suppress(OSError):
        PRINTERS[wanted]().finish(result)
    return code
