"""Tokens, blobs, jobs, artifacts, events and workers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "token",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_token"),
        sa.UniqueConstraint("digest", name="uq_token_digest"),
    )
    op.create_table(
        "blob",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("touched_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_blob"),
        sa.UniqueConstraint("digest", name="uq_blob_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "chunk",
        sa.Column("blob_id", sa.Integer, sa.ForeignKey("blob.id", name="fk_chunk_blob_id"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("blob_id", "position", name="pk_chunk"),
    )
    op.create_table(
        "job",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("token_id", sa.Integer, sa.ForeignKey("token.id", name="fk_job_token_id")),
        sa.Column("submitter", sa.Text, nullable=False),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("retry_of", sa.Text),
        sa.Column("bug_id", sa.Integer),
        sa.Column("filename", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("upload_id", sa.Integer, sa.ForeignKey("blob.id", name="fk_job_upload_id"), nullable=False),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("runtime", sa.Text),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("sent_at", TIME),
        sa.Column("started_at", TIME),
        sa.Column("finished_at", TIME),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("lost_attempts", sa.Integer, nullable=False),
        sa.Column("worker", sa.Text),
        sa.Column("lease_until", TIME),
        sa.Column("stop_requested", sa.Boolean, nullable=False),
        sa.Column("event_count", sa.Integer, nullable=False),
        sa.Column("progress", sa.JSON),
        sa.Column("best", sa.Text),
        sa.Column("report", sa.JSON),
        sa.Column("verdict", sa.Text),
        sa.Column("has_repro", sa.Boolean, nullable=False),
        sa.Column("error", sa.JSON),
        sa.PrimaryKeyConstraint("id", name="pk_job"),
        sa.UniqueConstraint("token_id", "idempotency_key", name="uq_job_token_id_idempotency_key"),
    )
    op.create_index("ix_job_upload_id", "job", ["upload_id"])
    op.create_index("ix_job_created_at_id", "job", ["created_at", "id"])
    for column in ("status", "verdict", "bug_id"):
        op.create_index(f"ix_job_{column}_created_at_id", "job", [column, "created_at", "id"])
    op.create_table(
        "artifact",
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("blob_id", sa.Integer, sa.ForeignKey("blob.id", name="fk_artifact_blob_id"), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "name", name="pk_artifact"),
        sa.ForeignKeyConstraint(["job_id"], ["job.id"], name="fk_artifact_job_id", ondelete="CASCADE"),
    )
    op.create_index("ix_artifact_blob_id", "artifact", ["blob_id"])
    op.create_table(
        "job_event",
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("data", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "number", name="pk_job_event"),
        sa.ForeignKeyConstraint(["job_id"], ["job.id"], name="fk_job_event_job_id", ondelete="CASCADE"),
    )
    op.create_table(
        "worker",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("offers", sa.JSON, nullable=False),
        sa.Column("live_until", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_worker"),
    )
