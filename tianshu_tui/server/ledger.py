"""Credit and charges. Every amount is a whole number of billionths of a dollar."""

import time
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sqlalchemy import BigInteger, Connection, Row, func, insert, select, update

from tianshu_tui.protocol.entries import Usage
from tianshu_tui.server.database import insert_once
from tianshu_tui.server.schema import accounts, ledger

PLACES = 9
_COUNTS = ("input_tokens", "cached_tokens", "written_tokens", "output_tokens")
_SUMS = [func.coalesce(func.sum(ledger.c[name]), 0).cast(BigInteger).label(name) for name in (*_COUNTS, "amount")]


def to_nanodollars(usd: Decimal | float) -> int:
    return round(Decimal(str(usd)).scaleb(PLACES))


def to_usd(amount: int) -> Decimal:
    return Decimal(amount).scaleb(-PLACES)


def balance(db: Connection, account_id: int) -> int:
    return int(db.execute(select(accounts.c.balance).filter_by(id=account_id)).scalar_one())


def credit(db: Connection, account_id: int, amount: int) -> None:
    db.execute(insert(ledger).values(account_id=account_id, at=time.time(), amount=amount))
    _move_balance(db, account_id, amount)


def charge(
    db: Connection, account_id: int, request_id: str, model: str, usage: Usage, task_id: str | None = None
) -> bool:
    """False, and no charge, if this request has been charged before. The balance may fall below zero."""
    amount = -to_nanodollars(usage.cost_usd)
    counts = {name: getattr(usage, name) for name in (*_COUNTS, "estimated")}
    row = {"account_id": account_id, "request_id": request_id, "at": time.time(), "amount": amount, "model": model}
    if is_new := insert_once(db, ledger, **row, **counts, task_id=task_id):
        _move_balance(db, account_id, amount)
    return is_new


def usage_of_task(db: Connection, task_id: str) -> Usage:
    sums = db.execute(select(*_SUMS).where(ledger.c.task_id == task_id)).one()._asdict()
    return Usage(cost_usd=float(to_usd(-sums.pop("amount"))), **sums)


def usage_by_model(db: Connection, account_id: int, since: float) -> Sequence[Row[Any]]:
    charges = (ledger.c.account_id == account_id, ledger.c.at >= since, ledger.c.request_id.is_not(None))
    estimates = func.count().filter(ledger.c.estimated).label("estimates")
    query = select(ledger.c.model, func.count().label("requests"), estimates, *_SUMS).where(*charges)
    return db.execute(query.group_by(ledger.c.model).order_by("amount")).all()


def latest(db: Connection, account_id: int, count: int) -> Sequence[Row[Any]]:
    return db.execute(select(ledger).filter_by(account_id=account_id).order_by(ledger.c.at.desc()).limit(count)).all()


def _move_balance(db: Connection, account_id: int, amount: int) -> None:
    db.execute(update(accounts).filter_by(id=account_id).values(balance=accounts.c.balance + amount))
