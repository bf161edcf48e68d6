"""The database: a SQLite file, or PostgreSQL for several replicas."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from anyio import to_thread
from fastapi import HTTPException
from filelock import FileLock
from sqlalchemy import URL, Connection, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder
from tianshu_tui.config.jsonfile import lock_path
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.server.notifications import Notifier

P = ParamSpec("P")
T = TypeVar("T")

POOL_SIZE = 10
TIMEOUT_SECONDS = 10
MIGRATION_LOCK = 0x7469616E  # Any number that all replicas agree on.


class Database:
    """Runs transactions. Opening the database applies any pending migrations."""

    def __init__(self, address: str | None, home: Path) -> None:
        url = _parse_url(address) if address else URL.create("sqlite", database=str(home / "server.db"))
        self.is_sqlite = url.drivername == "sqlite"
        self.engine = create_engine(
            url,
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            connect_args={"timeout" if self.is_sqlite else "connect_timeout": TIMEOUT_SECONDS},
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _tune_sqlite)
        try:
            self._migrate()
        except (DBAPIError, OSError) as error:
            reason = str(getattr(error, "orig", error)).splitlines()[0]
            raise TianshuError(f"Cannot open the database {url.database}: {reason}. Check --database.") from None
        self.notifier = Notifier()
        self.healthy_since = time.time()  # When this replica started, or last saw the database fail.

    def transact(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` in one transaction, which an exception rolls back."""
        with self.engine.begin() as connection:
            return work(connection, *args, **kwargs)

    async def run(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `transact` in a thread, then wakes the listeners that it notified. An outage raises HTTP 503."""
        notified_keys: list[str] = []

        def recording_keys(db: Connection) -> T:
            return work(db.execution_options(notified_keys=notified_keys), *args, **kwargs)

        try:
            result = await to_thread.run_sync(self.transact, recording_keys)
        except OperationalError as error:
            self.healthy_since = time.time()
            logging.getLogger(__name__).error("The database failed (%s).", type(error.orig).__name__)
            raise HTTPException(503, "The server cannot use its database. Try again, or tell its operator.") from None
        self.notifier.committed(notified_keys)
        return result

    def _migrate(self) -> None:
        """Migrates under a lock, since replicas may start together, and in one transaction, in case of a crash."""
        with ExitStack() as stack:
            if self.is_sqlite:
                file = Path(self.engine.url.database or "")
                make_private_folder(file.parent)
                stack.enter_context(FileLock(lock_path(file), mode=PRIVATE_FILE))
                if not file.exists():
                    file.touch(PRIVATE_FILE)
            connection = stack.enter_context(self.engine.begin())
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver starts no transaction for DDL.
            else:
                connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            _upgrade(connection)


def _upgrade(db: Connection) -> None:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "tianshu_tui.server:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise TianshuError(f"A newer Tianshu has changed this database ({error}). Upgrade this one.") from None


def insert_once(db: Connection, table: Table, **values: Any) -> bool:
    """Returns False if a row with the same unique key already exists."""
    insert = sqlite.insert(table) if db.dialect.name == "sqlite" else postgresql.insert(table)
    return db.execute(insert.on_conflict_do_nothing().returning(*table.primary_key), values).first() is not None


def lock_for_write(db: Connection) -> None:
    """SQLite ignores FOR UPDATE, so a transaction that reads before it writes must take the write lock first."""
    if db.dialect.name == "sqlite" and not db.connection.in_transaction:
        db.exec_driver_sql("BEGIN IMMEDIATE")


def _parse_url(address: str) -> URL:
    try:
        url = make_url(address)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (ArgumentError, ValueError):
        pass  # The address may hold a password, so it is not repeated.
    raise TianshuError("Give --database as postgresql://USER@HOST/NAME, or as sqlite:///FILE.")


def _tune_sqlite(connection: Any, _: object) -> None:
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
    )
