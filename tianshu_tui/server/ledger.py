"""Credit and charges. Every amount is a whole number of billionths of a dollar."""

import time
from decimal import Decimal

from sqlalchemy import Connection, insert, select, update

from tianshu_tui.protocol.entries import Usage
from tianshu_tui.server.database import insert_once
from tianshu_tui.server.schema import accounts, ledger

PLACES = 9


def amount_of(usd: Decimal | float) -> int:
    return round(Decimal(str(usd)).scaleb(PLACES))


def usd_of(amount: int) -> Decimal:
    return Decimal(amount).scaleb(-PLACES)


def balance(db: Connection, account_id: int) -> int:
    return int(db.execute(select(accounts.c.balance).filter_by(id=account_id)).scalar_one())


def credit(db: Connection, account_id: int, amount: int) -> None:
    db.execute(insert(ledger).values(account_id=account_id, at=time.time(), amount=amount))
    _move_balance(db, account_id, amount)


def charge(db: Connection, account_id: int, request_id: str, model: str, usage: Usage) -> bool:
    """False, and no charge, if this request has been charged before. The balance may fall below zero."""
    amount = -amount_of(usage.cost_usd)
    counts = {name: getattr(usage, name) for name in ("input_tokens", "cached_tokens", "output_tokens")}
    row = {"account_id": account_id, "request_id": request_id, "at": time.time(), "amount": amount, "model": model}
    if is_new := insert_once(db, ledger, **row, **counts):
        _move_balance(db, account_id, amount)
    return is_new


def _move_balance(db: Connection, account_id: int, amount: int) -> None:
    db.execute(update(accounts).filter_by(id=account_id).values(balance=accounts.c.balance + amount))
