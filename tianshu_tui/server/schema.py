"""The tables as they are today. Each change also needs a file in `migrations/versions/`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)
from sqlalchemy import UniqueConstraint as Unique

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
    Unique("account_id", "request_id"),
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
