"""Wakes the requests that wait for a database change, on any replica.

    with database.notifier.listening(key) as wakeup:      # The writer calls notify(db, key) in its transaction.
        while not await database.run(query):
            await wait_for_wakeup(wakeup, seconds)

A notification carries no data and may be spurious or lost, so a listener always checks the database itself.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING

from sqlalchemy import URL, Connection, func, select

if TYPE_CHECKING:
    from psycopg import Notify

CHANNEL = "tianshu_mailbox"
RECONNECT_SECONDS = 1


def notify(db: Connection, key: str) -> None:
    """Wakes the listeners of `key` once the transaction commits."""
    if db.dialect.name == "postgresql":
        db.execute(select(func.pg_notify(CHANNEL, key)))
    db.get_execution_options().get("notified_keys", []).append(key)


async def wait_for_wakeup(wakeup: asyncio.Event, seconds: float) -> bool:
    """Returns False on timeout."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wakeup.wait()
    was_woken = wakeup.is_set()
    wakeup.clear()
    return was_woken


@asynccontextmanager
async def listen_to_channel(postgres: URL, channel: str) -> AsyncIterator[AsyncIterator["Notify"]]:
    import psycopg

    address = postgres.set(drivername="postgresql").render_as_string(hide_password=False)
    async with await psycopg.AsyncConnection.connect(address, autocommit=True) as connection:
        await connection.execute(f"LISTEN {channel}")
        yield connection.notifies()


class Notifier:
    def __init__(self) -> None:
        self._listeners: dict[str, set[asyncio.Event]] = {}
        self._is_subscribed = False
        self.is_closing = False

    @contextmanager
    def listening(self, key: str, wakeup: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
        listeners = self._listeners.setdefault(key, set())
        listeners.add(wakeup := wakeup or asyncio.Event())
        try:
            yield wakeup
        finally:
            listeners.remove(wakeup)
            if not listeners:
                del self._listeners[key]

    def committed(self, keys: list[str]) -> None:
        if not self._is_subscribed:
            self._wake(keys)

    def close(self) -> None:
        """Wakes every listener, so that long polls answer before the replica stops."""
        self.is_closing = True
        self._wake(self._listeners)

    async def subscribe(self, postgres: URL) -> None:
        """Receives the notifications of all replicas, over one PostgreSQL connection."""
        import psycopg

        while True:
            with suppress(psycopg.Error):
                async with listen_to_channel(postgres, CHANNEL) as notifications:
                    self._is_subscribed = True
                    self._wake(self._listeners)
                    async for notification in notifications:
                        self._wake([notification.payload])
            self._is_subscribed = False
            await asyncio.sleep(RECONNECT_SECONDS)

    def _wake(self, keys: Iterable[str]) -> None:
        for key in keys:
            for wakeup in self._listeners.get(key, ()):
                wakeup.set()
