"""The `tianshu` command. Each subcommand is a module that is imported only when it is called."""

import contextlib
import gc
import sys
from importlib import import_module
from typing import NoReturn

import click

from tianshu_tui.protocol.errors import TianshuError

SUBCOMMANDS = {
    "acp": "Serve an editor, over the Agent Client Protocol.",
    "admin": "Manage a server's users, tokens and credit.",
    "config": "Set up a provider, store a key, or show the settings.",
    "credits": "Show your balance and usage on a server.",
    "demo": "Watch a recorded model fix a bug. Needs no key.",
    "login": "Sign in to a server.",
    "logout": "Sign out of it.",
    "mcp": "Add, list, test or log in to MCP servers.",
    "serve": "Run a server that holds a team's keys and credits.",
    "sessions": "List, show, export or delete this folder's sessions.",
    "sidecar": "Serve a desktop front end, over HTTP on loopback.",
    "status": "Show who is signed in to which server.",
}


def main() -> NoReturn:
    # Nearly all that start-up allocates stays for good, so collecting often would only rescan it.
    gc.set_threshold(200_000, 20, 100)
    arguments = sys.argv[1:]
    if arguments == ["help"]:
        arguments = ["--help"]
    name = arguments.pop(0) if arguments and arguments[0] in SUBCOMMANDS else ""
    command: click.Command = import_module(f"tianshu_tui.cli.{name or 'run'}").command
    try:
        code = command.main(arguments, f"tianshu {name}".strip(), standalone_mode=False) or 0
    except click.ClickException as error:
        hint = f" See `tianshu {name + ' ' if name else ''}--help`." if isinstance(error, click.UsageError) else ""
        code = _report(error.format_message() + hint, 1, arguments)
    except TianshuError as error:
        code = _report(str(error), 1, arguments)
    except OSError as error:
        code = _report(
            f"{error}. Check that the current folder exists and that the output can be written.", 1, arguments
        )
    except (click.Abort, KeyboardInterrupt):
        code = _report("Interrupted.", 130, arguments)
    gc.freeze()  # Spares the interpreter a full collection on its way out.
    sys.exit(code)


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
