"""Issues, finds and revokes the server's tokens. Each is long and random, and only its SHA-256 is stored."""

import hashlib
import secrets
import time
from typing import Any, Literal

from sqlalchemy import Connection, delete, insert, or_, select, update

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Json
from tianshu_tui.server.schema import accounts, tokens

Kind = Literal[
    "access",
    "refresh",
    "code",
    "device",
    "user_code",
    "browser",
    "invitation",
    "mcp",
    "enrolment",
    "worker",
    "lease",
    "dial",
    "terminal_ticket",
    "preview_ticket",
    "preview",
]

MINUTE, HOUR, DAY = 60, 3600, 86400


class Token(Value):
    digest: str
    kind: Kind
    account_id: int | None
    handle: str | None
    family: str  # The tokens of one sign-in share a family, and are revoked together.
    expires_at: float | None
    spent: bool
    details: Json


def new_secret() -> str:
    return f"tsu_{secrets.token_urlsafe(32)}"


def new_family() -> str:
    return secrets.token_hex(16)


def issue(
    db: Connection,
    kind: Kind,
    account_id: int | None,
    seconds: float | None,
    /,
    *,
    secret: str = "",
    family: str = "",
    **details: Any,
) -> str:
    now, secret = time.time(), secret or new_secret()
    db.execute(delete(tokens).where(tokens.c.expires_at < now))
    row = {"digest": digest(secret), "kind": kind, "account_id": account_id, "family": family or new_family()}
    db.execute(insert(tokens).values(**row, expires_at=seconds and now + seconds, spent=False, details=details))
    return secret


def find(db: Connection, kind: Kind, secret: str) -> Token | None:
    query = select(tokens, accounts.c.handle).outerjoin(accounts).where(tokens.c.digest == digest(secret))
    is_unexpired = or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > time.time())
    row = db.execute(query.where(tokens.c.kind == kind, is_unexpired)).first()
    return Token(**row._asdict()) if row else None


def is_live(db: Connection, token: Token) -> bool:
    """Whether the token's sign-in is still valid. A long stream checks this, since it may outlast the token itself."""
    # A token that never expires must itself remain, because a task's next lease has the same family.
    same = tokens.c.family == token.family if token.expires_at else tokens.c.digest == token.digest
    return db.scalar(select(tokens.c.kind).where(same).limit(1)) is not None


def family_has(db: Connection, family: str, kind: Kind) -> bool:
    return db.scalar(select(tokens.c.kind).filter_by(family=family, kind=kind).limit(1)) is not None


def unspent_details(db: Connection, family: str) -> list[Json]:
    usable = select(tokens.c.details).filter_by(family=family, spent=False).where(tokens.c.expires_at > time.time())
    return list(db.scalars(usable))


def spend(db: Connection, token: Token) -> bool:
    """Marks the token as used. Returns True for exactly one caller, across all replicas."""
    unspent = update(tokens).where(tokens.c.digest == token.digest, ~tokens.c.spent)
    return db.execute(unspent.values(spent=True)).rowcount == 1


def withdraw_successors(db: Connection, token: Token) -> bool:
    """Ends the tokens that were issued for this one and never used. Returns False if this one is spent."""
    locking = update(tokens).where(tokens.c.digest == token.digest, ~tokens.c.spent).values(spent=False)
    if not db.execute(locking).rowcount:
        return False
    successors = (tokens.c.family == token.family, tokens.c.details["replaces"].as_string() == token.digest)
    db.execute(delete(tokens).where(*successors, tokens.c.kind == "access"))
    db.execute(update(tokens).where(*successors).values(spent=True))
    return True


def confirm_receipt(db: Connection, token: Token) -> None:
    """Spends the token that this one replaces. Its first use proves that the answer which held it has arrived."""
    if replaced := token.details.get("replaces"):
        db.execute(update(tokens).filter_by(digest=replaced).values(spent=True))
        db.execute(update(tokens).filter_by(digest=token.digest).values(details={}))


def move_to_family(db: Connection, token: Token, family: str) -> None:
    """Makes the token last until that family is revoked, instead of expiring."""
    db.execute(update(tokens).filter_by(digest=token.digest).values(family=family, expires_at=None))


def assign_family(db: Connection, family: str, account_id: int, **details: Any) -> None:
    db.execute(update(tokens).filter_by(family=family).values(account_id=account_id, details=details))


def revoke_family(db: Connection, family: str) -> None:
    db.execute(delete(tokens).where(tokens.c.family == family))


def revoke_all(db: Connection, account_id: int, *kinds: Kind) -> None:
    """Revokes the account's tokens of those kinds, or of every kind if none is given."""
    owned = delete(tokens).filter_by(account_id=account_id)
    db.execute(owned.where(tokens.c.kind.in_(kinds)) if kinds else owned)


def revoke_sign_ins(db: Connection, account_id: int) -> None:
    """Leaves what an operator hands out: links, worker tokens, and the tokens that never expire."""
    expiring = delete(tokens).where(tokens.c.account_id == account_id, tokens.c.expires_at.is_not(None))
    db.execute(expiring.where(tokens.c.kind.not_in(("invitation", "enrolment"))))


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
