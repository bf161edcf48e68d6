"""`tianshu sidecar`: serves a desktop front end over HTTP on loopback."""

import json
import secrets
import socket

import click
import uvicorn

from tianshu_tui.bridges.sidecar.api import SidecarApi
from tianshu_tui.bridges.sidecar.guard import guard_middleware
from tianshu_tui.cli.launch import remote_option
from tianshu_tui.protocol.errors import TianshuError


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Listen on this port.")
@click.option("--allow-origin", "origins", multiple=True, metavar="ORIGIN",
              help="Accept a web view's origin, such as tauri://localhost.")  # fmt: skip
@remote_option
def command(port: int, origins: tuple[str, ...], remote: bool | None) -> None:
    """Serve a desktop front end on loopback. Prints the address and the token, as one line of JSON."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise TianshuError(
            f"Cannot listen on port {port}: {error.strerror}. Leave out --port for a free one."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets this only on its own sockets.
    port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
    app = SidecarApi(remote).app(guard_middleware(port, token, origins))
    click.echo(json.dumps({"url": f"http://127.0.0.1:{port}", "token": token}))
    config = uvicorn.Config(app, loop="asyncio", ws="none", log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
