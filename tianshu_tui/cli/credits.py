"""`tianshu credits`: shows the user's balance on a server."""

import asyncio
from pathlib import Path

import click

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.remote.account import open_credits


@click.command()
def command() -> None:
    """Print the balance on your Tianshu server, and open the page with your usage."""
    click.echo(asyncio.run(open_credits(Credentials(Paths.around(Path()).home))))
