"""A bug's version, what people typed as against what was inferred, earlier notes, and counts of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("bug", sa.Column("version", sa.Integer, nullable=False, server_default="1"))
    op.add_column("bug", sa.Column("field_versions", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("bug", sa.Column("renamed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("bug", sa.Column("fixed_in_by", sa.Text))
    op.add_column("bug", sa.Column("regression", sa.JSON))
    op.add_column("bug", sa.Column("wants_new_draft", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("bug_event", sa.Column("previous", sa.Text))
    for name in ("failures", "passes"):
        op.add_column("bug_result", sa.Column(name, sa.Integer, nullable=False, server_default="0"))

    # Until now, only the history told what a person had typed.
    changes = "FROM bug_event WHERE bug_id = bug.id AND action = 'changed' AND text ="
    op.execute(f"UPDATE bug SET renamed = EXISTS (SELECT 1 {changes} 'set the title to ' || bug.title)")
    typed = f"SELECT actor {changes} 'set the version with the fix to ' || bug.fixed_in ORDER BY id DESC LIMIT 1"
    op.execute(f"UPDATE bug SET fixed_in_by = ({typed})")
    op.execute("UPDATE bug SET wants_new_draft = (issue_id IS NOT NULL)")
    op.execute("UPDATE bug_result SET failures = 1 WHERE result = 'fails'")
    op.execute("UPDATE bug_result SET passes = 1 WHERE result = 'passes'")
