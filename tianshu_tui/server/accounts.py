"""User accounts: creating, inviting, finding and revoking them."""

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
    if not HANDLE.fullmatch(handle := normalize_handle(name)):
        raise TianshuError("A name has up to 100 letters, digits and the signs . _ @ + -, and starts with no sign.")
    if not insert_once(db, accounts, handle=handle, balance=0):
        raise TianshuError(f"There is already a user {handle}.")
    return named(db, handle)


def named(db: Connection, name: str) -> Account:
    if account := _find(db, handle=normalize_handle(name)):
        return account
    raise TianshuError(f"There is no user {name}. Check --database, or add one with `tianshu admin add-user`.")


def invite(db: Connection, account: Account) -> str:
    """Returns the secret of a new one-time link, which replaces any earlier link."""
    tokens.revoke_all(db, account.id, "invitation")
    return tokens.issue(db, "invitation", account.id, INVITATION_DAYS * tokens.DAY)


def accept_invitation(db: Connection, /, invitation: str, **credential: str) -> Account | None:
    """Sets the password or identity. Ends the sign-ins and workers of whoever used the previous one."""
    token = tokens.find(db, "invitation", invitation)
    if not (token and token.account_id and token.handle and tokens.spend(db, token)):
        return None
    tokens.revoke_sign_ins(db, token.account_id)
    if any(db.execute(select(accounts.c.password_hash, accounts.c.identity).filter_by(id=token.account_id)).one()):
        workers.remove_all(db, token.account_id)
    db.execute(update(accounts).filter_by(id=token.account_id).values(credential))
    return Account(token.account_id, token.handle)


def revoke(db: Connection, account: Account) -> None:
    """Locks the account out until it gets a new invitation or token."""
    workers.remove_all(db, account.id)
    tokens.revoke_all(db, account.id)
    # A placeholder identity, which no provider can issue, stops anyone from claiming the account by e-mail address.
    db.execute(update(accounts).filter_by(id=account.id).values(password_hash=None, identity=f"revoked:{account.id}"))


def find_with_password(db: Connection, name: str) -> tuple[Account, str | None] | None:
    """Returns the account and its password hash."""
    if not HANDLE.fullmatch(handle := normalize_handle(name)):
        return None
    row = db.execute(select(accounts).filter_by(handle=handle)).first()
    return (Account(row.id, row.handle), row.password_hash) if row else None


def find_or_claim(db: Connection, identity: str, verified_email: str) -> Account | None:
    """The first identity whose verified e-mail address equals an account's handle claims that account permanently."""
    if not (account := _find(db, identity=identity)):
        unclaimed = update(accounts).filter_by(handle=normalize_handle(verified_email), identity=None)
        db.execute(unclaimed.values(identity=identity))
        if account := _find(db, identity=identity):
            tokens.revoke_all(db, account.id, "invitation")
    return account


def link_identity(db: Connection, invitation: str, identity: str) -> Account | None:
    """An identity keeps the account that it already has, so that following a stranger's link cannot lose it."""
    return _find(db, identity=identity) or accept_invitation(db, invitation, identity=identity)


def _find(db: Connection, **columns: str) -> Account | None:
    row = db.execute(select(accounts.c.id, accounts.c.handle).filter_by(**columns)).first()
    return Account(*row) if row else None


def normalize_handle(name: str) -> str:
    return name.strip().lower()
