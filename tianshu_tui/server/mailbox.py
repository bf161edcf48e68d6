"""Passes messages between a hosted turn and its terminal through the database, so that any replica can take part.

A turn is either `busy` with its `step`, or waits for the next. It has at most one stored payload: the next step, or the
events that the terminal has yet to answer. The replica that runs it is its `holder`. Each function is one transaction.
"""

import hmac
import os
import time
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection, Row, Update, delete, insert, or_, select, update

from tianshu_tui.server.database import insert_once
from tianshu_tui.server.notifications import notify
from tianshu_tui.server.schema import mailbox, turns

LEASE_SECONDS = 8
ABANDONED_SECONDS = 300
_FORMAT, _NONCE_BYTES = b"\1", 12
_NOBODY, _STOPPED = "", 0.0  # Sentinels for the `holder` and `deadline` columns.


class MailboxKey:
    """Names and encrypts one turn's mailbox. Finding it takes the account, the session and the key together."""

    def __init__(self, account_id: int, session_id: str, key: bytes) -> None:
        self.account_id = account_id
        self.session_id = session_id
        self.address = hmac.new(key, f"{account_id}/{session_id}".encode(), "sha256").hexdigest()
        self._cipher = AESGCM(key)

    def encrypt(self, payload: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, payload, self.address.encode())

    def decrypt(self, sealed: bytes) -> bytes:
        sealed = sealed.removeprefix(_FORMAT)
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], self.address.encode())


def find_turn(db: Connection, box: MailboxKey) -> Row[Any] | None:
    """Returns the turn and its payload. It first removes an expired holder, which can then deliver nothing more."""
    db.execute(_update(box, holder=_NOBODY).where(turns.c.lease_until < time.time()))
    return db.execute(select(turns, mailbox.c.sealed).outerjoin(mailbox).where(turns.c.address == box.address)).first()


def claim(db: Connection, box: MailboxKey, holder: str, step: int, deadline: float) -> bool:
    """Begins a turn or takes it over. Returns False if that step is running or done."""
    now = time.time()
    state = {"holder": holder, "lease_until": now + LEASE_SECONDS, "step": step, "busy": True}
    if insert_once(db, turns, address=box.address, deadline=deadline, **state):
        return True
    is_free = or_(turns.c.lease_until < now, ~turns.c.busy & (turns.c.step < step))
    if taken := db.execute(_update(box, **state).where(is_free)).rowcount:
        _pop(db, box)
    return bool(taken)


def post_step(db: Connection, box: MailboxKey, step: int, payload: bytes) -> str | None:
    """Stores the terminal's next step, and returns the holder. It succeeds only once for each step."""
    now, waiting = time.time(), _update(box, step=step, busy=True).filter_by(step=step - 1, busy=False)
    if holder := db.scalar(waiting.where(turns.c.lease_until > now, turns.c.deadline > now).returning(turns.c.holder)):
        _pop(db, box)
        _put(db, box, payload)
    return _notify_holder(db, holder)


def stop(db: Connection, box: MailboxKey) -> str | None:
    """Marks the turn as stopped. Its row stays until it expires, so that a running request can still be charged."""
    holder = db.scalar(_update(box, deadline=_STOPPED).returning(turns.c.holder))
    _pop(db, box)
    return _notify_holder(db, holder)


def take_step(db: Connection, box: MailboxKey, holder: str) -> bytes | None:
    """Renews the lease. Returns the next step, empty bytes if there is none yet, or None if the holder must stop."""
    turn = _update_if_held(db, box, holder, lease_until=time.time() + LEASE_SECONDS)
    # The time limit never cuts a step short, since its request would have to be paid for twice.
    if turn is None or turn.deadline == _STOPPED or (turn.deadline < time.time() and not turn.busy):
        return None
    return box.decrypt(sealed) if turn.busy and (sealed := _pop(db, box)) else b""


def deliver(db: Connection, box: MailboxKey, holder: str, payload: bytes) -> bool:
    """Stores a step's events for the terminal. Returns False if this holder has lost the turn."""
    turn = _update_if_held(db, box, holder, busy=False)
    if turn and turn.deadline != _STOPPED:
        _put(db, box, payload)
    return turn is not None


def release(db: Connection, box: MailboxKey, holder: str) -> bool:
    return _update_if_held(db, box, holder, lease_until=time.time()) is not None


def expire(db: Connection) -> None:
    db.execute(delete(turns).where(turns.c.lease_until < time.time() - ABANDONED_SECONDS))


def _update_if_held(db: Connection, box: MailboxKey, holder: str, **changes: object) -> Row[Any] | None:
    return db.execute(_update(box, **changes).filter_by(holder=holder).returning(turns)).first()


def _update(box: MailboxKey, **changes: object) -> Update:
    return update(turns).filter_by(address=box.address).values(changes)


def _put(db: Connection, box: MailboxKey, payload: bytes) -> None:
    db.execute(insert(mailbox), {"address": box.address, "sealed": box.encrypt(payload)})


def _pop(db: Connection, box: MailboxKey) -> bytes | None:
    return db.scalars(delete(mailbox).filter_by(address=box.address).returning(mailbox.c.sealed)).first()


def _notify_holder(db: Connection, holder: str | None) -> str | None:
    if holder:
        notify(db, holder)
    return holder
