"""An account's balance, and whether it is enough for a turn."""

from fastapi import APIRouter, HTTPException

from tianshu_tui.protocol.money import dollars
from tianshu_tui.server import ledger
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.context import Caller, Here, Origin, Replica

router = APIRouter()


async def require_credit(replica: Replica, account: Account, origin: str) -> None:
    """Refuses with 402 if the account may not start a turn."""
    balance = await replica.database.run(ledger.balance, account.id)
    minimum = ledger.amount_of(replica.settings.server.minimum_usd)
    if balance < minimum:
        has, needs = dollars(ledger.usd_of(balance)), dollars(ledger.usd_of(minimum))
        advice = f"Ask the server's operator for credit, and see {origin}/credits"
        raise HTTPException(402, f"Your balance is {has}, and a turn needs {needs} to start. {advice}")


@router.get("/api/cli/account")
async def account(replica: Here, caller: Caller, origin: Origin) -> dict[str, str]:
    """The caller's handle and exact balance."""
    balance = ledger.usd_of(await replica.database.run(ledger.balance, caller.id))
    return {"handle": caller.handle, "balance_usd": f"{balance:f}", "credits_url": f"{origin}/credits"}
