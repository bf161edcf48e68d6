"""The `tianshu` command. Each subcommand is a module that is imported only when it is called."""

import atexit
import contextlib
import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from tianshu_tui.protocol.errors import TianshuError

COMPLETE_VARIABLE = "_TIANSHU_COMPLETE"
SUBCOMMANDS = {
    "acp": "Serve an editor, over the Agent Client Protocol.",
    "admin": "Manage a server's users, tokens, credit and releases.",
    "config": "Set up a provider, store a key, or show the settings.",
    "credits": "Show your balance and usage on a server.",
    "demo": "Watch a recorded model fix a bug. Needs no key.",
    "doctor": "Check this machine, and say how to mend what is amiss.",
    "login": "Sign in to a server.",
    "logout": "Sign out of it.",
    "mcp": "Add, list, test or log in to MCP servers.",
    "preview": "Show a web server in a task's Preview tab, from inside the task.",
    "serve": "Run a server that holds a team's keys and credits.",
    "sessions": "List, show, export or delete this folder's sessions.",
    "sidecar": "Serve a desktop front end, over HTTP on loopback.",
    "status": "Show who is signed in to which server.",
    "task": "Hand a task to a worker, watch it and answer it.",
    "update": "Install the server's newest signed release.",
    "worker": "Make this machine take tasks from a server.",
}
_OUR_FLAGS = {"-c": "--continue", "-r": "--resume", "-v": "--version", "--print": "-p", "--permission-mode": "--mode"}


def main() -> NoReturn:
    # Nearly all that start-up allocates stays for good, so collecting often would only rescan it.
    gc.set_threshold(200_000, 20, 100)
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        from tianshu_tui.cli.completing import complete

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
        if not name and isinstance(error, click.NoSuchOption) and error.option_name in _OUR_FLAGS:
            problem = f"{error.message} Did you mean '{_OUR_FLAGS[error.option_name]}'?"
        failed = error.ctx.command_path if error.ctx else program
        code = _report(f"{problem} See `{failed} --help`.", 1, arguments)
    except click.ClickException as error:
        code = _report(error.format_message(), 1, arguments)
    except TianshuError as error:
        code = _report(str(error), 1, arguments)
    except OSError as error:
        code = _report(
            f"{error}. Check that the current folder exists and that the output can be written.", 1, arguments
        )
    except (click.Abort, KeyboardInterrupt):
        code = _report("Interrupted.", 130, arguments)
    if "tianshu_tui.extensions.hooks.plugins" in sys.modules:
        gc.unfreeze()  # A file that a plugin has left open is flushed only as it is freed.
    else:
        atexit.register(_skip_teardown, code)
    sys.exit(code)


def _skip_teardown(code: int) -> None:
    """The threads have been joined by now. After the other exit handlers, all that is left is to free each object."""
    atexit.unregister(_skip_teardown)
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError, ValueError):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(code)


def load(name: str) -> click.Command:
    command: click.Command = import_module(f"tianshu_tui.cli.{name}").command
    return command


def _report(error: str, code: int, arguments: list[str]) -> int:
    """In the format that was asked for, even when the flags could not be parsed."""
    from tianshu_tui.headless.printers import PRINTERS
    from tianshu_tui.headless.result import Exit, Result

    words = " ".join(arguments).replace("--output-format=", "--output-format ") + " "
    wanted = next((name for name in PRINTERS if f"--output-format {name} " in words), "text")
    result = Result()
    result.fail(Exit(code), error)
    with contextlib.suppress(OSError):
        PRINTERS[wanted]().finish(result)
    return code
