"""Who may use the server."""

import re

from sqlalchemy import Connection, select, update

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.server import tokens
from tianshu_tui.server.database import insert_once
from tianshu_tui.server.schema import accounts
from tianshu_tui.server.tasks import workers

HANDLE = re.compile(r"\w[\w.@+-]{0,99}")
INVITATION_DAYS = 7


class Account(Value):
    id: int
    handle: str


def add(db: Connection, name: str) -> Account:
    if not HANDLE.fullmatch(handle := handle_of(name)):
        raise TianshuError("A name has up to 100 letters, digits and the signs . _ @ + -, and starts with no sign.")
    if not insert_once(db, accounts, handle=handle, balance=0):
        raise TianshuError(f"There is already a user {handle}.")
    return named(db, handle)


def named(db: Connection, name: str) -> Account:
    if row := db.execute(select(accounts.c.id, accounts.c.handle).filter_by(handle=handle_of(name))).first():
        return Account(*row)
    raise TianshuError(f"There is no user {name}. Check --database, or add one with `tianshu admin add-user`.")


def invite(db: Connection, account: Account) -> str:
    """The secret of a one-time link, which replaces any earlier one."""
    tokens.end_all(db, account.id, "invitation")
    return tokens.issue(db, "invitation", account.id, INVITATION_DAYS * tokens.DAY)


def accept_invitation(db: Connection, /, invitation: str, **way_in: str) -> Account | None:
    """Sets the password or the identity. Whoever got in by the old one is signed out, and keeps no worker."""
    token = tokens.find(db, "invitation", invitation)
    if not (token and token.account_id and token.handle and tokens.spend(db, token)):
        return None
    tokens.end_sign_ins(db, token.account_id)
    if any(db.execute(select(accounts.c.password_hash, accounts.c.identity).filter_by(id=token.account_id)).one()):
        workers.remove_all(db, token.account_id)
    db.execute(update(accounts).filter_by(id=token.account_id).values(way_in))
    return Account(token.account_id, token.handle)


def revoke(db: Connection, account: Account) -> None:
    """Leaves no way in but a new invitation or token."""
    workers.remove_all(db, account.id)
    tokens.end_all(db, account.id)
    # No provider's identity looks like this one, and an account that has one is not found by its e-mail address.
    db.execute(update(accounts).filter_by(id=account.id).values(password_hash=None, identity=f"revoked:{account.id}"))


def with_password(db: Connection, name: str) -> tuple[Account, str | None] | None:
    """The account, and the hash of its password."""
    if not HANDLE.fullmatch(handle := handle_of(name)):
        return None
    row = db.execute(select(accounts).filter_by(handle=handle)).first()
    return (Account(row.id, row.handle), row.password_hash) if row else None


def with_identity(db: Connection, identity: str, verified_email: str) -> Account | None:
    """The first to come with the address that an account is named after gets that account, for good."""
    if not (account := _identified(db, identity)):
        unclaimed = update(accounts).filter_by(handle=handle_of(verified_email), identity=None)
        db.execute(unclaimed.values(identity=identity))
        if account := _identified(db, identity):
            tokens.end_all(db, account.id, "invitation")
    return account


def link_identity(db: Connection, invitation: str, identity: str) -> Account | None:
    """An identity that has an account stays with it, so that nobody loses theirs by following a stranger's link."""
    return _identified(db, identity) or accept_invitation(db, invitation, identity=identity)


def _identified(db: Connection, identity: str) -> Account | None:
    row = db.execute(select(accounts.c.id, accounts.c.handle).filter_by(identity=identity)).first()
    return Account(*row) if row else None


def handle_of(name: str) -> str:
    return name.strip().lower()
