"""Fixtures for every test that needs the service. They import late, so that the engine's tests start quickly."""

import contextlib
import gc
import itertools
import os
import shutil

import pytest

from torchrepro_minify.contract.collector import spare_the_collector

_SLOW_FIXTURES = {
    "warm_parent",
    "make_harness",
    "database_url",
    "bubblewrap",
    "postgres",
    "redis_server",
    "browser",
    "service",
    "start",
}


_folders = itertools.count()


def pytest_configure():
    """The developer's own runtimes are none of the tests'."""
    os.environ["TORCHREPRO_RUNTIMES_DIR"] = f"{os.devnull}/runtimes"
    spare_the_collector()


def pytest_collection_finish():
    """Each full collection would otherwise walk all of torch's modules again."""
    gc.freeze()


def pytest_itemcollected(item):
    if _SLOW_FIXTURES & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture
def tmp_path(tmp_path_factory):
    """In a narrow tree, since each run of a script links every entry of the folders above its project."""
    folder = tmp_path_factory.getbasetemp().joinpath(*f"{next(_folders):04d}", "users_folder")
    folder.mkdir(parents=True)
    return folder


def skip_or_fail(reason):
    """CI installs every system package, so a missing one is a fault there."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@contextlib.contextmanager
def _server(name):
    from tests.service import servers

    try:
        server = getattr(servers, name)()
    except servers.MissingProgramError as error:
        skip_or_fail(str(error))
    with contextlib.closing(server):
        yield server


@pytest.fixture(scope="session")
def postgres():
    with _server("Postgres") as server:
        yield server


@pytest.fixture
def redis_server():
    with _server("Redis") as server:
        yield server


@pytest.fixture(scope="session")
def bubblewrap():
    if not shutil.which("bwrap"):
        skip_or_fail("bubblewrap is not installed (apt install bubblewrap)")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database, of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgres").new_database()


def _migrated(url):
    from torchrepro_server.settings import Settings
    from torchrepro_server.store.database import Database
    from torchrepro_server.store.schema import migrate

    with contextlib.closing(Database(Settings(database_url=url))) as database:
        migrate(database)
    return url


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    """An SQLite database with no rows. Copying it is far quicker than migrating."""
    file = tmp_path_factory.mktemp("migrated") / "torchrepro.db"
    _migrated(f"sqlite:///{file}")
    return file


@pytest.fixture(scope="session")
def shared_postgres(postgres):
    """A migrated database that tests take in turn. Emptying it is far quicker than making another."""
    return _migrated(postgres.new_database())


@pytest.fixture
def make_harness(tmp_path, migrated_file):
    """`make_harness(**settings)` starts the application in this process: on SQLite, unless given a `database_url`."""
    from fastapi.testclient import TestClient

    from tests.service.harness import TOKEN, Harness
    from torchrepro_server.app import create_app
    from torchrepro_server.settings import Settings
    from torchrepro_server.store.schema import migrate

    with contextlib.ExitStack() as stack:

        def make(is_migrated=False, **settings):
            defaults = {"data_dir": tmp_path, "token": TOKEN, "database_url": None, "broker_url": None}
            app = create_app(Settings(**defaults | settings))
            own_file = app.state.service.settings.data_dir / migrated_file.name
            if not settings.get("database_url") and not own_file.exists():
                shutil.copy(migrated_file, own_file)
            elif not is_migrated:
                migrate(app.state.service.database)
            return Harness(stack.enter_context(TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"})))

        yield make


@pytest.fixture
def api(make_harness):
    """The application on SQLite."""
    return make_harness()


@pytest.fixture(params=["sqlite", "postgresql"])
def each_api(make_harness, request):
    """The application on each database in turn."""
    import psycopg
    from sqlmodel import SQLModel

    if request.param == "sqlite":
        return make_harness()
    url = request.getfixturevalue("shared_postgres")
    with psycopg.connect(url) as connection:
        connection.execute(f"TRUNCATE {', '.join(SQLModel.metadata.tables)} RESTART IDENTITY")
    return make_harness(is_migrated=True, database_url=url)


@pytest.fixture
def make_deployment(tmp_path, bubblewrap):
    """`make_deployment(**settings)` gives a `Deployment` with nothing started yet."""
    from tests.service.deployment import Deployment

    made = []

    def make(**settings):
        made.append(Deployment(tmp_path, **settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()
        for part in deployment.parts:
            print(part.log)


@pytest.fixture
def deployment(make_deployment):
    """A running `torchrepro serve`, with the real sandbox and the stand-in engine."""
    deployment = make_deployment()
    deployment.serve()
    return deployment


@pytest.fixture
def make_team(make_deployment, postgres, redis_server):
    """As `make_deployment`, on PostgreSQL and Redis."""
    return lambda **settings: make_deployment(
        database_url=postgres.new_database(), broker_url=redis_server.url, **settings
    )
