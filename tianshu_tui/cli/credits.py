"""`tianshu credits`: shows the user's balance on a server."""

import asyncio

import click

from tianshu_tui.remote.account import open_credits, user_credentials


@click.command()
def command() -> None:
    """Print the balance on your Tianshu server, and open the page with your usage."""
    click.echo(asyncio.run(open_credits(user_credentials())))
