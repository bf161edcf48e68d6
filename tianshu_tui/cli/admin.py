"""`tianshu admin`: manages a server. Server modules are imported late, since the `server` extra may be missing."""

import re
import shlex
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tianshu_tui.base.money import format_usd
from tianshu_tui.cli.serve import database_option, open_replica
from tianshu_tui.config.server import DEFAULT_PORT
from tianshu_tui.protocol.errors import TianshuError

if TYPE_CHECKING:
    from tianshu_tui.server.accounts import Account
    from tianshu_tui.server.context import Replica


@click.group()
@database_option
def command(database: str | None) -> None:
    """Manage a server's users, tokens, credit and releases. Run it where the server's database can be reached."""


@command.command("add-user")
@click.argument("name")
def add_user(name: str) -> None:
    """Add a user, and print the one-time link with which they begin."""
    replica = _replica()
    from tianshu_tui.server import accounts

    _print_invitation(replica, replica.database.transact(accounts.add, name))


@command.command()
@click.argument("name")
def invite(name: str) -> None:
    """Print a new one-time link, as for a forgotten password."""
    replica = _replica()
    from tianshu_tui.server import accounts

    _print_invitation(replica, replica.database.transact(accounts.named, name))


@command.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End all of a user's tokens, sign-ins and workers, and their password. The ledger stays."""
    database = _replica().database
    from tianshu_tui.server import accounts

    database.transact(accounts.revoke, account := database.transact(accounts.named, name))
    invitation = f"tianshu admin invite {shlex.quote(account.handle)}"
    click.echo(f"{account.handle} is locked out. `{invitation}` lets them in again.")


@command.command()
@click.argument("name")
def token(name: str) -> None:
    """Print a new token for TIANSHU_TOKEN. It does not expire."""
    database = _replica().database
    from tianshu_tui.server import accounts, tokens

    click.echo(database.transact(tokens.issue, "access", database.transact(accounts.named, name).id, None))


@command.command("mcp-token")
@click.argument("name")
def mcp_token(name: str) -> None:
    """Print a token for the MCP endpoint. It opens nothing else, so it can approve nothing."""
    database = _replica().database
    from tianshu_tui.server import accounts, tokens

    click.echo(database.transact(tokens.issue, "mcp", database.transact(accounts.named, name).id, None))


@command.command("worker-token")
@click.argument("name")
def worker_token(name: str) -> None:
    """Print a one-time token that connects a worker to a user's tasks."""
    database = _replica().database
    from tianshu_tui.server import accounts
    from tianshu_tui.server.tasks import workers

    click.echo(database.transact(workers.invite, database.transact(accounts.named, name).id))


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
    database.transact(ledger.credit, account.id, ledger.to_nanodollars(Decimal(usd.replace("$", ""))))
    click.echo(f"{account.handle} has {format_usd(ledger.to_usd(database.transact(ledger.balance, account.id)))}.")


@command.command()
@click.argument("wheel", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--new-key", is_flag=True, help="Go on without the earlier releases' key. Machines must install again.")
def release(wheel: Path, new_key: bool) -> None:
    """Sign a wheel of Tianshu, and offer it to the install scripts and to `tianshu update`."""
    replica = _replica()
    from tianshu_tui.server.releases import publish

    key_file = replica.paths.home / "release-key.pem"
    manifest = replica.database.transact(publish, wheel, key_file, new_key=new_key)
    click.echo(f"Released {manifest['version']}, signed with the key {manifest['key']}")
    click.echo(f"Its private half is in {key_file} and nowhere else. Keep a copy safe: updates need it.")


def _print_invitation(replica: "Replica", account: "Account") -> None:
    from tianshu_tui.server import accounts

    secret, public_url = replica.database.transact(accounts.invite, account), replica.settings.server.public_url
    click.echo(f"Give {account.handle} this link. It works once, within {accounts.INVITATION_DAYS} days.")
    click.echo(f"{public_url or f'http://127.0.0.1:{DEFAULT_PORT}'}/welcome?invitation={secret}")
    if not public_url:
        click.echo("If the server has another address, put that in the link, or set server.publicUrl.")
    if workers := replica.database.transact(accounts.workers_at_stake, account.id):
        use = "Using it with another identity" if replica.settings.server.oidc else "Using it"
        click.echo(f"{use} removes their workers ({', '.join(workers)}). Each then needs a new worker token.")


def _replica() -> "Replica":
    return open_replica(click.get_current_context().find_root().params["database"])
