"""Spends the invitations of accounts that already have an OpenID Connect identity.

Earlier versions left such a link usable after its owner had followed it, and did not record which were followed.
"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    accounts = sa.table("accounts", sa.column("id"), sa.column("identity"))
    tokens = sa.table("tokens", sa.column("kind"), sa.column("account_id"), sa.column("spent"))
    known = sa.select(accounts.c.id).where(accounts.c.identity.not_like("revoked:%"))
    op.execute(tokens.update().where(tokens.c.kind == "invitation", tokens.c.account_id.in_(known)).values(spent=True))
