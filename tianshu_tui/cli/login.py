"""`tianshu login`: signs in to a server."""

import asyncio
import os

import click

from tianshu_tui.base.money import format_usd
from tianshu_tui.base.text import escape_controls
from tianshu_tui.remote import account
from tianshu_tui.remote.login import log_in


@click.command()
@click.option("--device", is_flag=True, help="Sign in with a browser on another machine.")
@click.option("--url", metavar="URL", help="Use this server. The default is TIANSHU_URL, or the last one.")
def command(device: bool, url: str | None) -> None:
    """Sign in to a Tianshu server."""
    credentials = account.user_credentials()
    url = account.parse_server_url(url) if url else account.required_url(credentials)
    asyncio.run(log_in(url, credentials, click.echo, device=device))
    if account.token_from_environment() or account.server_url(credentials) != url:
        names = " and ".join(name for name in ("TIANSHU_URL", "TIANSHU_TOKEN") if os.environ.get(name))
        click.echo(f"Signed in to {url}. To use this sign-in, unset {names}.")
        return
    balance = asyncio.run(account.fetch_balance(credentials))
    click.echo(f"Signed in to {url} as {escape_controls(balance.handle)}, with {format_usd(balance.balance_usd)}.")
    click.echo(f"The tokens are in {credentials.place(url)}. Turns now run on this server, unless you add --local.")
