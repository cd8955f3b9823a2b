"""Bugs with their sightings, results and history, and signed-in browsers."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)


def _bug_id(table: str) -> sa.Column[int]:
    key = sa.ForeignKey("bug.id", name=f"fk_{table}_bug_id", ondelete="CASCADE")
    return sa.Column("bug_id", sa.Integer, key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "bug",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("merged_into", sa.Integer),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("assignee", sa.Text),
        sa.Column("upstream_url", sa.Text),
        sa.Column("notes", sa.Text, nullable=False),
        sa.Column("fixed_in", sa.Text),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("first_seen", TIME, nullable=False),
        sa.Column("last_seen", TIME, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("stage", sa.Text),
        sa.Column("blame", sa.Text),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("best_job_id", sa.Text),
        sa.Column("report", sa.JSON, nullable=False),
        sa.Column("repro_id", sa.Integer, sa.ForeignKey("blob.id", name="fk_bug_repro_id")),
        sa.Column("issue_id", sa.Integer, sa.ForeignKey("blob.id", name="fk_bug_issue_id")),
        sa.Column("explanation", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_bug"),
        sa.UniqueConstraint("fingerprint", name="uq_bug_fingerprint"),
        sqlite_autoincrement=True,
    )
    for column in ("merged_into", "repro_id", "issue_id"):
        op.create_index(f"ix_bug_{column}", "bug", [column])
    op.create_table(
        "sighting",
        sa.Column("job_id", sa.Text, nullable=False),
        _bug_id("sighting"),
        sa.Column("seen_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_sighting"),
    )
    op.create_index("ix_sighting_bug_id", "sighting", ["bug_id"])
    op.create_table(
        "bug_result",
        _bug_id("bug_result"),
        sa.Column("runtime", sa.Text, nullable=False),
        sa.Column("torch", sa.Text, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("checked_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("bug_id", "runtime", "torch", name="pk_bug_result"),
    )
    op.create_table(
        "bug_event",
        sa.Column("id", sa.Integer, nullable=False),
        _bug_id("bug_event"),
        sa.Column("at", TIME, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("announce_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_bug_event"),
    )
    for column in ("bug_id", "announce_at"):
        op.create_index(f"ix_bug_event_{column}", "bug_event", [column])
    op.create_table(
        "browser_session",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column(
            "token_id", sa.Integer, sa.ForeignKey("token.id", name="fk_browser_session_token_id"), nullable=False
        ),
        sa.Column("expires_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_browser_session"),
    )
