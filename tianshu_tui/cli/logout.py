"""`tianshu logout`: signs out of a server."""

import asyncio

import click

from tianshu_tui.remote.account import server_url, token_from_environment, user_credentials
from tianshu_tui.remote.login import log_out


@click.command()
def command() -> None:
    """End this machine's sign-in to its Tianshu server."""
    credentials = user_credentials()
    url = server_url(credentials)
    was_signed_in = url and credentials.has(url)
    if url:
        asyncio.run(log_out(url, credentials))  # This also forgets the server, so it runs even without tokens.
    click.echo(f"Signed out of {url}." if was_signed_in else f"You are not signed in{f' to {url}' if url else ''}.")
    if token_from_environment():
        click.echo("TIANSHU_TOKEN is set, and still works until you unset it.")
