"""Reserves credit for running requests, since each is charged only when it ends."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.server import ledger
from tianshu_tui.server.database import Database


class CreditReservations:
    """One account's reservations on this replica."""

    def __init__(self, database: Database, account_id: int) -> None:
        self._database = database
        self._account_id = account_id
        self._reserved = 0
        self._lock = asyncio.Lock()
        self._released = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, usd: float, credits_url: str) -> AsyncIterator[None]:
        """Waits while running requests could use up the balance. Charge this request before leaving the block."""
        amount = ledger.to_nanodollars(usd)
        async with self._lock:
            if not await self._wait_for_credit():
                raise ProviderError("balance", f"Your credit has run out. See {credits_url}")
            self._reserved += amount
        try:
            yield
        finally:
            self._reserved -= amount
            self._released.set()

    async def _wait_for_credit(self) -> bool:
        while True:
            self._released.clear()
            reserved = self._reserved  # Read this first, or a request that ends meanwhile is missed by both reads.
            balance = await self._database.run(ledger.balance, self._account_id)
            if balance < 0 or balance >= reserved:
                return balance >= 0
            await self._released.wait()
