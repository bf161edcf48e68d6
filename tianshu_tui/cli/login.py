"""`tianshu login`: signs in to a server."""

import asyncio
import os
from pathlib import Path

import click

from tianshu_tui.base.money import format_usd
from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.remote.account import fetch_balance, parse_server_url, required_url, server_url, token_from_environment
from tianshu_tui.remote.login import log_in


@click.command()
@click.option("--device", is_flag=True, help="Sign in with a browser on another machine.")
@click.option("--url", metavar="URL", help="The server. Else TIANSHU_URL, else the last one.")
def command(device: bool, url: str | None) -> None:
    """Sign in to a Tianshu server."""
    credentials = Credentials(Paths.around(Path()).home)
    url = parse_server_url(url) if url else required_url(credentials)
    asyncio.run(log_in(url, credentials, click.echo, device=device))
    if token_from_environment() or server_url(credentials) != url:
        names = " and ".join(name for name in ("TIANSHU_URL", "TIANSHU_TOKEN") if os.environ.get(name))
        click.echo(f"Signed in to {url}. To use this sign-in, unset {names}.")
        return
    account = asyncio.run(fetch_balance(credentials))
    click.echo(f"Signed in to {url} as {escape_controls(account.handle)}, with {format_usd(account.balance_usd)}.")
    click.echo(f"The tokens are in {credentials.place(url)}. Turns now run on this server, unless you add --local.")
