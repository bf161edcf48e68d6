"""The tables as they are today. Each change also needs a file in `migrations/versions/`."""

from typing import Any

from msgspec.json import decode
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.tasks import Preview
from tianshu_tui.protocol.workers import AgentOffer, ForwardedOp


class JsonBytes(TypeDecorator[Any]):
    """Stores a value as JSON bytes, which unlike PostgreSQL's text can hold any character."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else dumps(value)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        return None if value is None else decode(value, type=self.kind)


metadata = MetaData()

accounts = Table(
    "accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("handle", Text, nullable=False, unique=True),
    Column("password_hash", Text),
    Column("identity", Text, unique=True),  # The OpenID Connect issuer and subject.
    Column("balance", BigInteger, nullable=False),  # Always the sum of its rows in `ledger`.
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("account_id", ForeignKey("accounts.id")),
    Column("family", Text, nullable=False, index=True),
    Column("expires_at", Double, index=True),
    Column("spent", Boolean, nullable=False),
    Column("details", JSON, nullable=False),
)

ledger = Table(
    "ledger",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False),
    Column("request_id", Text),  # None for credit.
    Column("at", Double, nullable=False),
    Column("amount", BigInteger, nullable=False),
    Column("model", Text),
    Column("input_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("written_tokens", BigInteger),
    Column("estimated", Boolean),
    Column("task_id", Text, index=True),  # Not a foreign key, since a charge outlasts its task.
    UniqueConstraint("account_id", "request_id"),
    Index("ix_ledger_account_id_at", "account_id", "at"),
)

turns = Table(
    "turns",
    metadata,
    Column("address", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("lease_until", Double, nullable=False),
    Column("deadline", Double, nullable=False),
    Column("step", Integer, nullable=False),
    Column("busy", Boolean, nullable=False),
)

mailbox = Table(
    "mailbox",
    metadata,
    Column("address", ForeignKey("turns.address", ondelete="CASCADE"), primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),  # Also the token family of the worker's secret.
    Column("account_id", ForeignKey("accounts.id"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("agents", JsonBytes(tuple[AgentOffer, ...]), nullable=False),
    Column("instances", JsonBytes(tuple[str, ...]), nullable=False),  # Its processes, the current one first.
    Column("poll", BigInteger, nullable=False),  # Counts heartbeats. Only the latest gets orders.
    Column("seen_at", Double, nullable=False),
)

tasks = Table(
    "tasks",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("title", Text, nullable=False),
    Column("repo", Text, nullable=False),
    Column("base", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("queued_at", Double, nullable=False),
    Column("ended_at", Double, index=True),  # Cleared when the old transcript is removed.
    Column("attempts", Integer, nullable=False, default=0),
    Column("worker_id", Text),  # The last worker that had the task.
    Column("worker_name", Text, nullable=False, default=""),
    Column("instance", Text, nullable=False, default=""),
    Column("lease", Integer, nullable=False, default=0),
    Column("lease_until", Double, nullable=False, default=0),
    Column("is_taken", Boolean, nullable=False, default=False),  # The worker has shown that the lease reached it.
    Column("heard", Integer, nullable=False, default=0),  # The number of events received in this lease.
    Column("settled", Integer, nullable=False, default=0),  # The last lease whose result was accepted.
    Column("events", Integer, nullable=False, default=0),
    Column("bytes", BigInteger, nullable=False, default=0),
    Column("is_cut", Boolean, nullable=False, default=False),  # The transcript has reached its limit.
    Column("result", Integer),  # The event number of the last TaskEnded.
    Column("work", Integer),  # The event number of the last TaskEnded that has a commit.
    Column("kept", Integer),  # The event number of a WorkKept that no result has included yet.
    Column("is_open", Boolean, nullable=False, default=False),
    Column("is_closed", Boolean, nullable=False, default=False),  # Its worktree is no longer wanted.
    Column("last_op", Integer, nullable=False, default=0),
    Column("previews", JsonBytes(tuple[Preview, ...]), nullable=False, default=()),
    Column("asked", JsonBytes(dict[str, str]), nullable=False, default={}),  # The type of each unanswered request.
    Column("ops", JsonBytes(tuple[ForwardedOp, ...]), nullable=False, default=()),  # The ops sent in this lease.
    Column("prompt", JsonBytes(str), nullable=False),  # The latest prompt.
    Index("ix_tasks_account_id_serial", "account_id", "serial"),
    Index("ix_tasks_account_id_state", "account_id", "state", "queued_at"),
    Index("ix_tasks_worker_id_is_open", "worker_id", "is_open"),
)

task_events = Table(
    "task_events",
    metadata,
    Column("task_id", ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("prompt", JsonBytes(str)),  # Set only for a TaskEnded event.
    Column("event", LargeBinary, nullable=False),
)

releases = Table(
    "releases",
    metadata,
    Column("id", Integer, primary_key=True),  # The highest is the latest.
    Column("version", Text, nullable=False, unique=True),
    Column("manifest", JSON, nullable=False),
    Column("wheel", LargeBinary, nullable=False),
)
