"""The text that is searched, as `words.searchable` gives it. A change here needs a migration.

The indexes differ by database, so only the migration has them. Their names end in `_trigrams`.
"""

from sqlmodel import Field, SQLModel

from torchrepro_server.store.columns import SafeText


class JobText(SQLModel, table=True):
    __tablename__ = "job_text"

    id: int = Field(default=None, primary_key=True, description="Grows with time. SQLite's index needs a number.")
    job_id: str = Field(sa_type=SafeText, foreign_key="job.id", ondelete="CASCADE", unique=True)
    name: str = Field(sa_type=SafeText, description="The words by which it also finds its bug.")
    body: str = Field(sa_type=SafeText)


class BugText(SQLModel, table=True):
    __tablename__ = "bug_text"

    id: int = Field(primary_key=True, foreign_key="bug.id", ondelete="CASCADE")
    body: str = Field(sa_type=SafeText)
