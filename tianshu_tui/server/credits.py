"""The routes that show an account's balance, and the check that it is enough for a turn."""

import time

from fastapi import APIRouter, HTTPException, Request, Response

from tianshu_tui.base.money import format_usd
from tianshu_tui.server import ledger
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Caller, Origin, Replica, ThisReplica
from tianshu_tui.server.pages import Visitor, page, page_router
from tianshu_tui.server.tokens import DAY

USAGE_DAYS = 30
ENTRIES_SHOWN = 50

router = APIRouter()
pages = page_router()


async def require_credit(replica: Replica, account: Account, origin: str) -> None:
    """Refuses with 402 if the account may not start a turn."""
    balance = await replica.database.run(ledger.balance, account.id)
    minimum = ledger.to_nanodollars(replica.settings.server.minimum_usd)
    if balance < minimum:
        available, required = format_usd(ledger.to_usd(balance)), format_usd(ledger.to_usd(minimum))
        advice = f"Ask the server's operator for credit, and see {origin}/credits"
        raise HTTPException(402, f"Your balance is {available}, and a turn needs {required} to start. {advice}")


@router.get("/api/cli/account")
async def account(replica: ThisReplica, caller: Caller) -> dict[str, str]:
    """The caller's handle and exact balance."""
    balance = ledger.to_usd(await replica.database.run(ledger.balance, caller.id))
    return {"handle": caller.handle, "balance_usd": f"{balance:f}"}


@pages.get("/credits")
async def credits_page(request: Request, replica: ThisReplica, visitor: Visitor, origin: Origin) -> Response:
    run, offered = replica.database.run, request.app.state.offered_models
    usage = await run(ledger.usage_by_model, visitor.id, time.time() - USAGE_DAYS * DAY)
    entries = await run(ledger.latest, visitor.id, ENTRIES_SHOWN)
    return page(
        "credits",
        visitor=visitor,
        origin=origin,
        balance=await run(ledger.balance, visitor.id),
        minimum=ledger.to_nanodollars(replica.settings.server.minimum_usd),
        days=USAGE_DAYS,
        usage=usage,
        entries=entries,
        tariffs={row.model: offered.models[row.model].tariff for row in usage if row.model in offered.names},
        places=_exact_places([row.amount for row in (*usage, *entries)]),
        usd=lambda amount, places=2: format_usd(ledger.to_usd(amount), places),
        when=lambda at: time.strftime("%Y-%m-%d %H:%M", time.gmtime(at)),
    )


def _exact_places(amounts: list[int]) -> int:
    """Returns the fewest decimal places that round none of the amounts, so that a column adds up."""
    choices = range(2, ledger.PLACES + 1)
    return next(n for n in choices if not any(amount % 10 ** (ledger.PLACES - n) for amount in amounts))
