"""Turns under way, and their sealed letters."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "turns",
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("busy", sa.Boolean, nullable=False),
    )
    op.create_table(
        "mailbox",
        sa.Column("address", sa.Text, sa.ForeignKey("turns.address", ondelete="CASCADE"), primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
