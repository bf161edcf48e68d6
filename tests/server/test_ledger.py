from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import count

import pytest
from fastapi import HTTPException
from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.cli.serve import open_replica
from tianshu_tui.protocol.entries import Usage
from tianshu_tui.server import accounts, ledger
from tianshu_tui.server.credits import require_credit

names = (f"user{number}" for number in count())


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    database = open_replica(url).database
    yield database
    database.engine.dispose()


def test_requests_that_are_reported_many_times_at_once_are_each_charged_once(database):
    ada, bob = database.transact(accounts.add, "ada"), database.transact(accounts.add, "bob")
    reports = [(who.id, f"request-{n}") for n in range(10) for who in (ada, bob) for _ in range(4)]
    usage = Usage(1000, 800, 0, 50, 0.1)
    with ThreadPoolExecutor(8) as pool:
        charged = list(pool.map(lambda report: database.transact(ledger.charge, *report, "coder", usage), reports))

    assert sum(charged) == 20
    assert ledger.to_usd(database.transact(ledger.balance, ada.id)) == -1
    assert database.transact(ledger.usage_by_model, bob.id, 0) == [("coder", 10, 0, 10_000, 8000, 0, 500, -(10**9))]


@given(st.lists(st.tuples(st.integers(0, 5), st.decimals(0, 999, places=9)), max_size=8))
def test_a_balance_is_exactly_its_credit_less_its_distinct_charges(charges):
    database = open_replica(None).database
    account = database.transact(accounts.add, next(names))
    database.transact(ledger.credit, account.id, ledger.to_nanodollars(Decimal("9999999.000000001")))
    for request, usd in charges:
        database.transact(ledger.charge, account.id, str(request), "coder", Usage(cost_usd=float(usd)))

    balance = database.transact(ledger.balance, account.id)
    assert ledger.to_usd(balance) == Decimal("9999999.000000001") - sum(dict(reversed(charges)).values())
    assert balance == sum(row.amount for row in database.transact(ledger.latest, account.id, 99))
    database.engine.dispose()


async def test_a_turn_needs_the_whole_minimum():
    replica = open_replica(None)
    ada = replica.database.transact(accounts.add, "ada")
    replica.database.transact(ledger.credit, ada.id, ledger.to_nanodollars(10) - 1)
    with pytest.raises(HTTPException, match=r"402: Your balance is \$9.99.* needs \$10.00.* https://team/credits"):
        await require_credit(replica, ada, "https://team")
    replica.database.transact(ledger.credit, ada.id, 1)
    await require_credit(replica, ada, "https://team")
