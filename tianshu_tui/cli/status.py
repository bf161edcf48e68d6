"""`tianshu status`: shows who is signed in to which server."""

import asyncio

import click

from tianshu_tui.base.money import format_usd
from tianshu_tui.base.text import escape_controls
from tianshu_tui.providers.tokens import Tokens
from tianshu_tui.remote.account import fetch_balance, server_url, token_from_environment, user_credentials


@click.command()
def command() -> None:
    """Show who is signed in to which server, and the balance. Tokens are never shown."""
    credentials = user_credentials()
    url = server_url(credentials)
    _print_row("Server", url or "none; `tianshu login --url URL` signs in to one")
    if token_from_environment():
        _print_row("Tokens", "in TIANSHU_TOKEN")
        _print_row("Renews", "no; it works until it is revoked")
    elif not url:
        return
    elif tokens := Tokens.stored(url, credentials):
        _print_row("Tokens", f"in {credentials.place(url)}")
        _print_row("Renews", "yes" if tokens.refresh else "no")
    account = asyncio.run(fetch_balance(credentials))
    _print_row("Handle", account.handle)
    _print_row("Balance", format_usd(account.balance_usd))


def _print_row(name: str, value: str) -> None:
    click.echo(f"{name + ':':9}{escape_controls(value)}")
