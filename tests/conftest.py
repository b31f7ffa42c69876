"""Each test gets a database of its own on a real PostgreSQL.

That is TICKETSEARCH_TEST_DATABASE_URL's server if it is set, else a container if Docker is available,
else an embedded server in a temporary directory.
"""

import io
import os
import sys
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.orm import Session

from tests.support.embedding_server import EmbeddingServer
from tests.support.postgres import Cluster, start_database_server, supports_hnsw
from ticketsearch import TicketRepository, connect
from ticketsearch.cli import main
from ticketsearch.database.embedded.server import EmbeddedServer
from ticketsearch.settings import DEFAULT_MODEL, get_data_directory

pytest_plugins = ["ticketsearch.testing.plugin"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Result(NamedTuple):
    code: int
    out: str
    err: str


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "model(name): the database's model; the default one if no name is given"
    )
    config.addinivalue_line("markers", "one_server(reason): not run on Citus")


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TICKETSEARCH_", "OPENAI_")) and not name.startswith("TICKETSEARCH_TEST_"):
                patch.delenv(name)
        patch.setenv("TICKETSEARCH_HOME", str(tmp_path_factory.mktemp("home")))
        yield
        EmbeddedServer(get_data_directory()).stop()  # started by the demo


@pytest.fixture(scope="session")
def cluster(_isolate_environment):
    with start_database_server() as url:
        cluster = Cluster(url)
        yield cluster
        cluster.drop_all()


@pytest.fixture
def empty_database_url(cluster, monkeypatch):
    """A database without the schema."""
    with cluster.create_database() as url:
        monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", url)
        yield url


@pytest.fixture(scope="session")
def ticketsearch_databases(cluster):
    return cluster


@pytest.fixture
def ticketsearch_model(cluster, request):
    if cluster.is_citus and (skip_marker := request.node.get_closest_marker("one_server")):
        pytest.skip(skip_marker.args[0])
    marker = request.node.get_closest_marker("model")
    return "external:test:3" if marker is None else marker.args[0] if marker.args else DEFAULT_MODEL


@pytest.fixture
def url(ticketsearch_url):
    """The test's database. A module can override this fixture to share one database between its tests."""
    return make_conninfo(**conninfo_to_dict(ticketsearch_url))


@pytest.fixture
def engine(url):
    engine = connect(url)
    yield engine
    engine.dispose()


@pytest.fixture
def session(engine):
    with Session(engine) as session:
        yield session


@pytest.fixture
def tickets(session):
    return TicketRepository(session)


@pytest.fixture(scope="session")
def _snapshot_names():
    return {}


@pytest.fixture
def populate_once(cluster, _snapshot_names, ticketsearch_model, url, engine, session):
    """Return a function that calls `populate(tickets)` and commits, before the test writes anything else.

    Later tests with the same `populate` and model get a snapshot of the result instead.
    """

    def populate_once(populate):
        snapshot_name = _snapshot_names.get(key := (populate, ticketsearch_model))
        if snapshot_name is None:
            populate(TicketRepository(session))
        session.commit()
        engine.dispose()
        if snapshot_name:
            cluster.restore_snapshot(url, snapshot_name)
        elif not cluster.is_citus:  # A distributed database cannot be a template.
            _snapshot_names[key] = cluster.create_snapshot(url)

    return populate_once


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Return a function that runs the command in this process."""

    def run(*arguments, input=None):
        input_bytes = input if isinstance(input, bytes) else (input or "").encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input_bytes), encoding="utf-8"))
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def _embedding_server():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def embedding_server(_embedding_server, monkeypatch):
    """The endpoint of `samples.BAG_OF_WORDS_MODEL`."""
    for name, value in _embedding_server.environment.items():
        monkeypatch.setenv(name, value)
    yield _embedding_server
    _embedding_server.reset()


@pytest.fixture
def require_hnsw(engine):
    if not supports_hnsw(engine):
        pytest.skip("the index needs pgvector 0.8")
