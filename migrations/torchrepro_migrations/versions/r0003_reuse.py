"""A finished job answers for an identical upload."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name in ("reuse_key", "reused_from"):
        op.add_column("job", sa.Column(name, sa.Text))
        op.create_index(f"ix_job_{name}", "job", [name])
