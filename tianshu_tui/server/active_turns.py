"""Runs this replica's hosted turns, limits them per account, and deletes the abandoned turns of any replica."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress

from fastapi import HTTPException
from sqlalchemy.exc import SQLAlchemyError

from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.server import mailbox
from tianshu_tui.server.database import Database
from tianshu_tui.server.hosted_turn import HostedTurn
from tianshu_tui.server.reservations import CreditReservations

SWEEP_SECONDS = 60


class ActiveTurns:
    def __init__(self, database: Database, open_turns: int) -> None:
        self._database = database
        self._max_open = open_turns
        self._open: Counter[int] = Counter()  # By account.
        self._reservations: dict[int, CreditReservations] = {}
        self._tasks = {asyncio.create_task(self._sweep())}
        if not database.is_sqlite:
            self._tasks.add(asyncio.create_task(database.notifier.subscribe(database.engine.url)))

    def reservations_of(self, account_id: int) -> CreditReservations:
        return self._reservations.setdefault(account_id, CreditReservations(self._database, account_id))

    def start(self, turn: HostedTurn) -> None:
        if self._open[turn.account_id] >= self._max_open:
            advice = "Let some finish, or ask the server's operator to raise server.openTurns."
            raise HTTPException(403, f"You have {self._max_open:,} turns open, which is the limit. {advice}")
        self._open[turn.account_id] += 1
        self._tasks.add(task := asyncio.create_task(self._run(turn)))
        task.add_done_callback(self._tasks.discard)

    async def aclose(self) -> None:
        await cancel_and_wait(*self._tasks)

    async def _run(self, turn: HostedTurn) -> None:
        try:
            with self._database.notifier.listening(turn.holder, turn.wakeup):
                await turn.run_to_end()
        except Exception:
            logging.exception("A turn failed.")
        finally:
            self._open[turn.account_id] -= 1

    async def _sweep(self) -> None:
        while True:
            with suppress(SQLAlchemyError, HTTPException):  # `run` reports an outage as a 503.
                await self._database.run(mailbox.expire)
            await asyncio.sleep(SWEEP_SECONDS)
