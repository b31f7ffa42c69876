"""The pytest plugin. Installing ticketsearch registers it; it starts nothing until a fixture is requested."""

from collections.abc import Iterator
from urllib.parse import quote, urlencode

import pytest
lazy from psycopg.conninfo import conninfo_to_dict
lazy from sqlalchemy import Engine
lazy from sqlalchemy.orm import Session

from ticketsearch.testing import TEST_MODEL
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.repositories.tickets import TicketRepository
lazy from ticketsearch.testing.databases import TemporaryDatabases, start_test_server


@pytest.fixture(scope="session")
def ticketsearch_databases() -> Iterator[TemporaryDatabases]:
    """The database factory, on TICKETSEARCH_TEST_DATABASE_URL's server or else on a temporary one."""
    with start_test_server() as server_url:
        databases = TemporaryDatabases(server_url)
        yield databases
        databases.drop_all()


@pytest.fixture
def ticketsearch_model() -> str:
    """The name of the test database's embedding model. Override this fixture to use another."""
    return TEST_MODEL


@pytest.fixture
def ticketsearch_url(
    ticketsearch_databases: TemporaryDatabases, ticketsearch_model: str, monkeypatch: pytest.MonkeyPatch
) -> Iterator[str]:
    """The URL of a new, migrated database. TICKETSEARCH_DATABASE_URL is set to it during the test."""
    with ticketsearch_databases.create_database(ticketsearch_model) as connection_string:
        # SQLAlchemy and libpq both accept this form.
        parameters = conninfo_to_dict(connection_string)
        url = f"postgresql:///{parameters.pop('dbname')}?{urlencode(parameters, quote_via=quote)}"
        monkeypatch.setenv("TICKETSEARCH_DATABASE_URL", url)
        monkeypatch.delenv("TICKETSEARCH_MODEL", raising=False)
        yield url


@pytest.fixture
def ticketsearch_engine(ticketsearch_url: str) -> Iterator[Engine]:
    """An engine for `ticketsearch_url`."""
    engine = connect(ticketsearch_url)
    yield engine
    engine.dispose()


@pytest.fixture
def ticketsearch_session(ticketsearch_engine: Engine) -> Iterator[Session]:
    """A session of `ticketsearch_engine`. It may commit, since the database is dropped after the test."""
    with Session(ticketsearch_engine) as session:
        yield session


@pytest.fixture
def ticketsearch_repository(ticketsearch_session: Session) -> TicketRepository:
    """A TicketRepository on `ticketsearch_session`."""
    return TicketRepository(ticketsearch_session)
