"""The handle and the balance that the status bar shows while a server answers."""

import asyncio
from collections.abc import Callable

from tianshu_tui.base.cancellation import stop
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.engine.services import Services
from tianshu_tui.protocol.errors import TianshuError


class Balance:
    """It is asked for in the background, so that no turn waits for it."""

    def __init__(self, services: Services, on_change: Callable[[], None]) -> None:
        self.label = ""
        self._services = services
        self._on_change = on_change
        self._asking: asyncio.Task[None] | None = None

    def refresh(self) -> None:
        if self._services.options.remote and self._services.options.attended:
            if self._asking:
                self._asking.cancel()
            self._asking = asyncio.create_task(self._ask())

    async def aclose(self) -> None:
        await stop(self._asking)

    async def _ask(self) -> None:
        from tianshu_tui.remote.account import standing

        try:
            self.label = (await standing(Credentials(self._services.paths.home, self._services.masker))).label
        except TianshuError:
            self.label = "balance unknown"  # The next turn, or /credits, says why.
        self._on_change()
