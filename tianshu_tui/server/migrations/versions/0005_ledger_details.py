"""Cache writes and estimates in the ledger. Earlier charges keep NULL, since neither is known for them."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("ledger", sa.Column("written_tokens", sa.BigInteger))
    op.add_column("ledger", sa.Column("estimated", sa.Boolean))
