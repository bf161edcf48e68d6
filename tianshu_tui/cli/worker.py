"""`tianshu worker`: connects this machine to a server, and manages the worker's service."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.workers import MAX_TASKS
from tianshu_tui.release.installation import running
from tianshu_tui.worker.connection_options import (
    MAX_JSON_BYTES,
    MAX_TOKEN_LENGTH,
    TOKEN_VARIABLE,
    connection_from_json,
    resolve_connection,
    try_enrolling,
)
from tianshu_tui.worker.control import worker_lock
from tianshu_tui.worker.logs import last_lines, start_logging
from tianshu_tui.worker.main import run_trial, run_worker
from tianshu_tui.worker.overview import collect_overview, overview_rows
from tianshu_tui.worker.service.background import serve
from tianshu_tui.worker.service.lifecycle import Service, manager_for
from tianshu_tui.worker.service.windows import PERCENT_PLACEHOLDER
from tianshu_tui.worker.tunables import MAX_OPEN_TASKS
from tianshu_tui.worker.updates import restart_process

Command = Callable[..., Any]

_force_option = click.option("--force", is_flag=True, help="Interrupt a busy worker.")
_max_workers_option = click.option(
    "--max-workers",
    type=click.IntRange(1, MAX_TASKS),
    metavar="N",
    help=f"Run N tasks at once. The default is TIANSHU_MAX_WORKERS, the saved limit, or up to {MAX_OPEN_TASKS}.",
)
_CONNECTION_OPTIONS = (
    click.option("--token-stdin", is_flag=True, help="Read the one-time token from stdin, not TIANSHU_WORKER_TOKEN."),
    click.option("--url", metavar="URL", help="Use this server. The default is TIANSHU_URL, or the saved one."),
    click.option("--name", metavar="NAME", help="Name the worker. The default is the saved name, or the hostname."),
    _max_workers_option,
    click.option("--direct/--no-direct", default=None, help="Offer terminals over Tailscale. It is off by default."),
    click.option("--loopback/--no-loopback", default=None, help="Offer terminals over 127.0.0.1. It is on by default."),
    click.option("--auto-update/--no-auto-update", default=None, help="Update while idle. It is on by default."),
    click.option("--scripts/--no-scripts", default=None, help="Run repositories' scripts. It is on by default."),
)


def _connection_options(function: Command) -> Command:
    for option in reversed(_CONNECTION_OPTIONS):
        function = option(function)
    return function


@click.group()
def command() -> None:
    """Make this machine take tasks from a server."""


@command.command()
@_connection_options
def connect(token_stdin: bool, **flags: Any) -> None:
    """Save the connection, and start the service."""
    connection = resolve_connection(_home(), flags, _read_token() if token_stdin else None)
    logging.disable()
    unreachable = asyncio.run(try_enrolling(connection))
    connection.save()
    click.echo(f"The connection to {connection.url} is saved, as {connection.name}.")
    if unreachable:
        click.echo(f"{unreachable} So the token is not checked yet.", err=True)
    click.echo(_service().connect())
    if unreachable:
        raise TianshuError("The worker goes on trying to reach the server. See `tianshu worker status`.")


@command.command()
@_connection_options
@click.option("--no-save", is_flag=True, help="Leave the saved connection as it is.")
def run(token_stdin: bool, no_save: bool, **flags: Any) -> None:
    """Run the worker in this terminal."""
    connection = resolve_connection(_home(), flags, _read_token() if token_stdin else None)
    with worker_lock(connection.home):
        start_logging(connection.home, (connection.token, connection.secret))
        if not no_save:
            asyncio.run(try_enrolling(connection))  # A token that is refused must not replace one that works.
            connection.save()
    if asyncio.run(run_worker(connection)):
        if no_save:
            os.environ[TOKEN_VARIABLE] = connection.token
        restart_process([word for word in sys.argv[1:] if word != "--token-stdin"])


@command.command()
@click.option("--name", metavar="NAME", required=True, help="Name the worker.")
@_max_workers_option
def configure(**flags: Any) -> None:
    """Save a connection from JSON on stdin, and start nothing.

    Its keys are url and token, and optionally directTransport, loopbackTransport, autoUpdate and projectScripts.
    """
    if sys.stdin.isatty():
        raise TianshuError("This reads JSON on stdin. Pipe it in, or use `tianshu worker connect --token-stdin`.")
    connection = connection_from_json(_home(), flags, sys.stdin.buffer.read(MAX_JSON_BYTES + 1))
    connection.save()
    click.echo(f"The connection to {connection.url} is saved. Run `tianshu worker install` or `tianshu worker run`.")


@command.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(as_json: bool) -> None:
    """Show the connection, the service and what the worker is doing."""
    overview = collect_overview(home := _home(), manager_for(home))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(overview)))
        return
    for name, value in overview_rows(overview):
        click.echo(f"{name + ':':15}" + escape_controls(value).replace("\n", "\n" + " " * 15))


@command.command()
@click.option(
    "--lines", type=click.IntRange(1, 1000), default=100, show_default=True, metavar="N", help="Print this many lines."
)
def logs(lines: int) -> None:
    """Print the end of the log, with secrets redacted."""
    found = last_lines(_home(), lines)
    click.echo("\n".join(found) or "The worker has logged nothing yet.", err=not found)


@command.command()
@_force_option
def install(force: bool) -> None:
    """Install or refresh the service, and start it."""
    click.echo(_service().install(force=force))


@command.command()
@_force_option
def restart(force: bool) -> None:
    """Restart the service, if it is idle."""
    click.echo(_service().restart(force=force))


@command.command()
@_force_option
def stop(force: bool) -> None:
    """Stop the service, and keep it from starting."""
    click.echo(_service().stop(force=force))


@command.command()
@_force_option
def uninstall(force: bool) -> None:
    """Remove the service, keeping the connection, logs and worktrees."""
    click.echo(_service().uninstall(force=force))


@command.command(hidden=True)
@click.argument("folder")
def background(folder: str) -> int:
    """The service manager runs this. Installed service files name it, so it cannot be renamed."""
    home = Path(folder.replace(PERCENT_PLACEHOLDER, "%") if os.name == "nt" else folder)
    os.chdir(Path.home())
    return serve(home, manager_for(home))


@command.command(hidden=True)
def trial() -> None:
    """The previous version runs this to test an update, so its line of input and its line of output cannot change."""
    flags = msgspec.json.decode(sys.stdin.buffer.readline(), type=dict)
    connection = resolve_connection(_home(), flags, flags.pop("token"))
    start_logging(connection.home, (connection.token, connection.secret))
    asyncio.run(run_trial(connection))
    if installation := running():
        installation.make_current()  # This is safe here, since no update removes a version while it runs.
    click.echo("{}")


def _service() -> Service:
    return Service(home := _home(), manager_for(home))


def _read_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Worker token", hide_input=True, err=True))
    return sys.stdin.buffer.readline(2 * MAX_TOKEN_LENGTH).decode("utf-8-sig", "replace")


def _home() -> Path:
    return Paths.around(Path()).home
