"""The turns that this replica holds: it starts them, wakes them when they have mail, and clears up after all."""

import asyncio
import logging
from contextlib import suppress

import psycopg
from sqlalchemy.exc import SQLAlchemyError

from tianshu_tui.engine.tasks import stop
from tianshu_tui.server import mailbox
from tianshu_tui.server.database import Database
from tianshu_tui.server.hosted import HostedTurn

SWEEP_SECONDS = 60
RECONNECT_SECONDS = 1


class Switchboard:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._turns: dict[str, HostedTurn] = {}
        self._tasks = {asyncio.create_task(self._sweep())}
        if not database.is_sqlite:
            self._tasks.add(asyncio.create_task(self._listen()))

    def start(self, turn: HostedTurn, deadline: float, has_credit: bool) -> None:
        self._turns[turn.holder] = turn
        self._tasks.add(task := asyncio.create_task(self._hold(turn, deadline, has_credit)))
        task.add_done_callback(self._tasks.discard)

    def ring(self, holder: str) -> None:
        if turn := self._turns.get(holder):
            turn.bell.set()

    async def aclose(self) -> None:
        await stop(*self._tasks)

    async def _hold(self, turn: HostedTurn, deadline: float, has_credit: bool) -> None:
        try:
            await turn.live(deadline, has_credit)
        except Exception:
            logging.exception("A turn failed.")
        finally:
            del self._turns[turn.holder]

    async def _sweep(self) -> None:
        while True:
            with suppress(SQLAlchemyError):
                await self._database.run(mailbox.expire)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _listen(self) -> None:
        """A notification that is missed only delays a turn until it next renews its lease."""
        url = self._database.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
        while True:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
                    await connection.execute(f"LISTEN {mailbox.CHANNEL}")
                    async for notification in connection.notifies():
                        self.ring(notification.payload)
            await asyncio.sleep(RECONNECT_SECONDS)
