import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text
from sqlmodel import SQLModel

from torchrepro_server.settings import Settings
from torchrepro_server.store import schema
from torchrepro_server.store.database import Database


@pytest.fixture
def empty(database_url):
    database = Database(Settings(database_url=database_url))
    yield database
    database.close()


def test_the_migrations_match_the_models(each_api):
    with each_api.database.engine.connect() as connection:
        # The indexes of text differ by database, and the models do not have them.
        options = {"include_name": lambda name, *_: "_trigrams" not in (name or "")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), SQLModel.metadata) == []


def test_an_unmigrated_database_names_the_command(empty):
    with pytest.raises(schema.SchemaError, match="torchrepro migrate"):
        schema.require_current(empty)


def test_migrating_twice_changes_nothing(empty):
    schema.migrate(empty)
    schema.migrate(empty)
    schema.require_current(empty)


def test_a_database_from_a_newer_version_is_left_alone(empty):
    schema.migrate(empty)
    with empty.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(schema.SchemaError, match="newer"):
        schema.migrate(empty)
