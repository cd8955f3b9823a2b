"""The text of jobs and bugs, under an index of trigrams. `schema.migrate` writes the text of those that are there."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

INDEXED = (("job_text", "name"), ("job_text", "body"), ("bug_text", "body"))


def upgrade() -> None:
    op.create_table(
        "job_text",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("job.id", name="fk_job_text_job_id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_job_text"),
        sa.UniqueConstraint("job_id", name="uq_job_text_job_id"),
    )
    op.create_table(
        "bug_text",
        sa.Column("id", sa.Integer, sa.ForeignKey("bug.id", name="fk_bug_text_id", ondelete="CASCADE"), nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_bug_text"),
    )
    add_index = _sqlite_index if op.get_bind().dialect.name == "sqlite" else _postgresql_index
    for table, column in INDEXED:
        add_index(f"{table}_{column}_trigrams", table, column)


def _postgresql_index(name: str, table: str, column: str) -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
    # Every search reads the whole list of pending entries, which is 4 MB by default.
    op.execute(f"CREATE INDEX {name} ON {table} USING gin ({column} gin_trgm_ops) WITH (gin_pending_list_limit = 128)")


def _sqlite_index(name: str, table: str, column: str) -> None:
    options = f"content={table}, content_rowid=id, columnsize=0, tokenize='trigram case_sensitive 1'"
    op.execute(f"CREATE VIRTUAL TABLE {name} USING fts5({column}, {options})")
    add = f"INSERT INTO {name} (rowid, {column}) VALUES (new.id, new.{column});"
    drop = f"INSERT INTO {name} ({name}, rowid, {column}) VALUES ('delete', old.id, old.{column});"
    changed = f"WHEN new.{column} <> old.{column}"
    op.execute(f"CREATE TRIGGER {name}_insert AFTER INSERT ON {table} BEGIN {add} END")
    op.execute(f"CREATE TRIGGER {name}_delete AFTER DELETE ON {table} BEGIN {drop} END")
    op.execute(f"CREATE TRIGGER {name}_update AFTER UPDATE ON {table} {changed} BEGIN {drop} {add} END")
