"""The task that each charge is for, and the work that a closed task has not pushed. Earlier charges name no task."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("ledger", sa.Column("task_id", sa.Text))
    op.create_index("ix_ledger_task_id", "ledger", ["task_id"])
    op.add_column("tasks", sa.Column("kept", sa.Integer))
