"""`tianshu admin`. The server's modules are imported only once its extra is known to be there."""

import re
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from tianshu_tui.cli.serve import database_option, open_replica
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.money import dollars

if TYPE_CHECKING:
    from tianshu_tui.server.context import Replica


@click.group()
@database_option
def command(database: str | None) -> None:
    """Manage a server's users, tokens and credit. Run it where the server's database can be reached."""


@command.command("add-user")
@click.argument("name")
def add_user(name: str) -> None:
    """Add a user."""
    replica = _replica()
    from tianshu_tui.server import accounts

    click.echo(f"Added {replica.database.transact(accounts.add, name).handle}.")


@command.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a new token for TIANSHU_TOKEN. It does not expire."""
    database = _replica().database
    from tianshu_tui.server import accounts, tokens

    click.echo(database.transact(tokens.issue, "access", database.transact(accounts.named, name).id, None))


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("usd")
def credit(name: str, usd: str) -> None:
    """Add dollars to a balance. A negative amount takes them away."""
    if not re.fullmatch(r"-?\$?(\d{1,7}(\.\d{0,9})?|\.\d{1,9})", usd):
        raise TianshuError(f"{usd} is not an amount. Write dollars as 25 or 12.50: no comma, and under ten million.")
    database = _replica().database
    from tianshu_tui.server import accounts, ledger

    account = database.transact(accounts.named, name)
    database.transact(ledger.credit, account.id, ledger.amount_of(Decimal(usd.replace("$", ""))))
    click.echo(f"{account.handle} has {dollars(ledger.usd_of(database.transact(ledger.balance, account.id)))}.")


def _replica() -> "Replica":
    return open_replica(click.get_current_context().find_root().params["database"])
