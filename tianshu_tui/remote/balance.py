"""Fetches the account's name and balance for the status bar."""

import asyncio
from collections.abc import Callable

from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError


class Balance:
    """It is fetched in the background, so that no turn waits for it. Without `credentials` it is never fetched."""

    def __init__(self, credentials: Credentials | None, on_change: Callable[[], None]) -> None:
        self.label = ""
        self._credentials = credentials
        self._on_change = on_change
        self._task: asyncio.Task[None] | None = None

    def refresh(self) -> None:
        if self._credentials:
            if self._task:
                self._task.cancel()
            self._task = asyncio.create_task(self._fetch(self._credentials))

    async def aclose(self) -> None:
        await cancel_and_wait(self._task)

    async def _fetch(self, credentials: Credentials) -> None:
        from tianshu_tui.remote.account import fetch_balance

        try:
            self.label = (await fetch_balance(credentials)).label
        except TianshuError:
            self.label = "balance unknown"  # The next turn, or /credits, says why.
        self._on_change()
