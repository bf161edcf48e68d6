"""`tianshu serve`: runs a team's server."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.server import DEFAULT_PORT
from tianshu_tui.config.settings import load_config
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.remote.account import is_this_machine, parse_server_url

if TYPE_CHECKING:
    from tianshu_tui.server.context import Replica

database_option = click.option(
    "--database",
    metavar="URL",
    envvar="TIANSHU_DATABASE",
    help="Use postgresql://USER@HOST/NAME or sqlite:///FILE. The default is TIANSHU_DATABASE, or ~/.tianshu/server.db.",
)


@click.command()
@click.option("--host", metavar="HOST", default="127.0.0.1", show_default=True, help="Listen on this address.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, metavar="N",
              help="Listen on this port. 0 picks a free one.")  # fmt: skip
@database_option
def command(host: str, port: int, database: str | None) -> None:
    """Run a server that holds a team's provider keys and credits."""
    replica = open_replica(database)
    with _explain_missing_extra():
        from tianshu_tui.server.app import create_app, serve
        from tianshu_tui.server.tasks.logins import default_to_own_secret

    if not (is_this_machine(host) or replica.settings.server.public_url):
        raise TianshuError(
            "Plain HTTP is refused except on loopback. Put a TLS proxy in front of the server, "
            f"and set server.publicUrl to its https:// address in {replica.paths.user_config}."
        )
    if replica.database.is_sqlite:
        default_to_own_secret(replica.paths.home)
    app = create_app(replica)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise TianshuError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each small response waits 40 ms.
        address, port = listener.getsockname()[:2]
        click.echo(f"Listening on http://{f'[{address}]' if ':' in address else address}:{port}")
        serve(app, listener)


@contextmanager
def _explain_missing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise TianshuError(
            f"The server needs the `server` extra ({error.name} is missing). "
            'In Tianshu\'s source folder, run `pipx install --force ".[server]"`, `uv tool install ".[server]"` '
            'or `pip install ".[server]"`, whichever installed it.'
        ) from None


@_explain_missing_extra()
def open_replica(database: str | None) -> "Replica":
    from tianshu_tui.server.context import Replica
    from tianshu_tui.server.database import Database

    paths = Paths.around(Path())
    config = load_config(paths, trust=False)
    for warning in config.warnings:
        click.echo(warning, err=True)
    settings = config.settings
    if public_url := settings.server.public_url:
        server = settings.server.model_copy(update={"public_url": parse_server_url(public_url)})
        settings = settings.model_copy(update={"server": server})
    return Replica(paths, settings, Database(database, paths.home))
