"""A job that stands for a further fault of another job's script."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("job", sa.Column("part_of", sa.Text))
    op.create_index("ix_job_part_of", "job", ["part_of"])
