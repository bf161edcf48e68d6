"""User accounts: creating, inviting, finding and revoking them."""

import re
import unicodedata

from sqlalchemy import Connection, select, update

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.server import tokens
from tianshu_tui.server.database import insert_once
from tianshu_tui.server.schema import accounts
from tianshu_tui.server.schema import workers as worker_rows
from tianshu_tui.server.tasks import workers

INVITATION_DAYS = 7
_HANDLE = re.compile(r"\w[\w.@!#$%&'*+/=?^`{|}~-]*")  # The signs are those of an e-mail address (RFC 5322).
_REVOKED = "revoked:"


class Account(Value):
    id: int
    handle: str


def add(db: Connection, name: str) -> Account:
    if not _is_handle(handle := normalize_handle(name)):
        raise TianshuError("A name has up to 100 letters, digits and signs of an e-mail address, and no sign first.")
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


def workers_at_stake(db: Connection, account_id: int) -> list[str]:
    """Returns the names of the workers that a new password or identity would remove."""
    owned = select(worker_rows.c.name).filter_by(account_id=account_id).order_by(worker_rows.c.name)
    return list(db.scalars(owned)) if _has_credential(db, account_id) else []


def accept_invitation(db: Connection, /, invitation: str, **credential: str) -> Account | None:
    """Sets the password or identity. Ends the sign-ins and workers of whoever used a different one before."""
    token = tokens.find(db, "invitation", invitation)
    if not (token and token.account_id and token.handle and tokens.spend(db, token)):
        return None
    tokens.revoke_sign_ins(db, token.account_id)
    account = Account(token.account_id, token.handle)
    if _has_credential(db, account.id) and _find(db, **credential) != account:
        workers.remove_all(db, account.id)
        tokens.revoke_all(db, account.id, "enrolment")
    db.execute(update(accounts).filter_by(id=account.id).values(credential))
    return account


def revoke(db: Connection, account: Account) -> None:
    """Locks the account out until it gets a new invitation or token."""
    workers.remove_all(db, account.id)
    tokens.revoke_all(db, account.id)
    # A placeholder identity, which no provider can issue, stops anyone from claiming the account by e-mail address.
    placeholder = f"{_REVOKED}{account.id}"
    db.execute(update(accounts).filter_by(id=account.id).values(password_hash=None, identity=placeholder))


def find_with_password(db: Connection, name: str) -> tuple[Account, str | None] | None:
    """Returns the account and its password hash."""
    if not _is_handle(handle := normalize_handle(name)):
        return None
    row = db.execute(select(accounts).filter_by(handle=handle)).first()
    return (Account(row.id, row.handle), row.password_hash) if row else None


def find_or_claim(db: Connection, identity: str, verified_email: str) -> Account | None:
    """The first identity whose verified e-mail address equals an account's handle claims that account permanently."""
    handle = normalize_handle(verified_email)
    # The lower case of some letters is ASCII, as with the Kelvin sign, but such an address is another person's.
    if not (account := _find(db, identity=identity)) and handle.isascii() == verified_email.isascii():
        unclaimed = update(accounts).filter_by(handle=handle, identity=None)
        db.execute(unclaimed.values(identity=identity))
        if account := _find(db, identity=identity):
            tokens.revoke_all(db, account.id, "invitation")
    return account


def link_identity(db: Connection, invitation: str, identity: str) -> Account | None:
    """An identity keeps the account that it already has, so that following a stranger's link cannot lose it."""
    known, token = _find(db, identity=identity), tokens.find(db, "invitation", invitation)
    if known and not (token and token.account_id == known.id):
        return known
    return accept_invitation(db, invitation, identity=identity) or _find(db, identity=identity)


def _has_credential(db: Connection, account_id: int) -> bool:
    row = db.execute(select(accounts).filter_by(id=account_id)).one()
    return bool(row.password_hash or (row.identity and not row.identity.startswith(_REVOKED)))


def _find(db: Connection, **columns: str) -> Account | None:
    row = db.execute(select(accounts.c.id, accounts.c.handle).filter_by(**columns)).first()
    return Account(*row) if row else None


def normalize_handle(name: str) -> str:
    """Ignores case, and the ways in which keyboards differ over an accent, an apostrophe or the Turkish dotted I."""
    lower = name.strip().lower().replace("i\N{COMBINING DOT ABOVE}", "i")
    return unicodedata.normalize("NFC", lower).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _is_handle(handle: str) -> bool:
    """Many scripts write vowels as combining marks, which `\\w` does not match."""
    letters = "".join(sign for sign in handle if not unicodedata.category(sign).startswith("M"))
    return len(handle) <= 100 and bool(_HANDLE.fullmatch(letters))
