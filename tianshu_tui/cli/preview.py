"""`tianshu preview`: tells a task's worker which ports to show in the Preview tab."""

import os
import socket
import sys
from typing import Any

import click
import msgspec

from tianshu_tui.base.text import escape_controls
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.previews import (
    KEY_VARIABLE,
    MAX_NAME_CHARACTERS,
    MAX_PATH_CHARACTERS,
    SOCKET_VARIABLE,
    PreviewAnswer,
    PreviewRegistration,
    PreviewRequest,
)
from tianshu_tui.protocol.tasks import Preview

TIMEOUT_SECONDS = 30
USAGE = "[PORT] [--name N] [--path P] | list | remove PORT|--all"
PORT = click.IntRange(1, 65535)


class _AddByDefaultGroup(click.Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        has_subcommand = arguments and arguments[0] in (*self.commands, *context.help_option_names)
        return super().parse_args(context, arguments if has_subcommand else ["add", *arguments])


@click.group(cls=_AddByDefaultGroup, options_metavar="", subcommand_metavar=USAGE)
def command() -> None:
    """Show a web server in the Preview tab of the task that this runs in."""


@command.command()
@click.argument("port", type=PORT, envvar="TIANSHU_PORT", required=False)
@click.option("--name", default="", help="Give it this label in the tab.")
@click.option("--path", default="/", help="Open it at this page.")
def add(port: int | None, name: str, path: str) -> None:
    """Show PORT, or else $TIANSHU_PORT. The word `add` can be left out."""
    if not port:
        _socket_path()
        raise click.UsageError("TIANSHU_PORT is not set, so name a port.")
    if len(name) > MAX_NAME_CHARACTERS or len(path) >= MAX_PATH_CHARACTERS or "://" in path.partition("?")[0]:
        raise click.UsageError(f"Give a --name of at most {MAX_NAME_CHARACTERS} characters, and a --path like /docs.")
    previews = _ask_worker(add=PreviewRegistration(port, name.strip() or f"Port {port}", f"/{path.removeprefix('/')}"))
    if any(preview.listening for preview in previews if preview.port == port):
        click.echo(f"Port {port} is in the task's Preview tab.")
    else:
        who = "something" if KEY_VARIABLE in os.environ else "a server started in this sandbox"
        click.echo(f"Port {port} will be in the task's Preview tab once {who} listens on it.")


@command.command("list")
def list_previews() -> None:
    """List the task's previews."""
    lines = (f"{p.port:<5}  {'listening' if p.listening else 'waiting':<9}  {p.name}  {p.path}" for p in _ask_worker())
    click.echo(escape_controls("\n".join(lines)) or "This task has no previews.")


@command.command()
@click.argument("port", type=PORT, required=False)
@click.option("--all", "everything", is_flag=True, help="Remove all previews.")
def remove(port: int | None, everything: bool) -> None:
    """Take a preview away. Its server keeps running."""
    if bool(port) == everything:
        raise click.UsageError("Give either a port or --all.")
    _ask_worker(remove=port, remove_all=everything)


def _socket_path() -> str:
    if not (path := os.environ.get(SOCKET_VARIABLE)):
        raise TianshuError("This works only inside a worker's task: in its terminal, its scripts or its agent.")
    return path


def _ask_worker(**fields: Any) -> tuple[Preview, ...]:
    if sys.platform == "win32":
        raise TianshuError("A worker on Windows has no previews. Run the worker in WSL 2.")
    path, request = _socket_path(), PreviewRequest(os.environ.get(KEY_VARIABLE, ""), **fields)
    try:
        with socket.socket(socket.AF_UNIX) as worker, worker.makefile("rb") as answers:
            worker.settimeout(TIMEOUT_SECONDS)
            worker.connect(path)
            worker.sendall(msgspec.json.encode(request) + b"\n")
            answer = msgspec.json.decode(answers.readline(), type=PreviewAnswer)
    except UnicodeError:
        raise TianshuError("The name or the path is not UTF-8. Type it again.") from None
    except PermissionError:  # Codex's sandbox does this, and no server can listen there either.
        raise TianshuError("This sandbox allows no sockets. Run this command, and the server, outside it.") from None
    except (OSError, msgspec.DecodeError) as error:
        raise TianshuError(f"The task's worker does not answer ({error}). Check that the task is open.") from None
    if answer.problem:
        raise TianshuError(answer.problem)
    return answer.previews
