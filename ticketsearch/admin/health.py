"""The health report of a database, for `db status` and monitoring. Read-only, so it runs on a standby."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

from sqlalchemy import Connection, Engine, func, select

from ticketsearch import encoders
from ticketsearch.admin.repair import count_incomplete_tickets
from ticketsearch.database import catalog, migration_runner
from ticketsearch.database.statements import connect_autocommit, execute_sql
from ticketsearch.errors import DatabaseError, ModelError
from ticketsearch.index import definitions, lsh
from ticketsearch.index.bloat import is_index_bloated
from ticketsearch.index.inspection import IndexStatus, get_index_status
from ticketsearch.models import CollectionStatistics, Embedding, Ticket
from ticketsearch.repositories import embedding_models
from ticketsearch.repositories.embedding_models import Model

# An older queue item indicates that no worker is running.
MAX_QUEUE_AGE_SECONDS = 15 * 60
# From about this many tickets, an exact search takes several times as long as embedding the query.
INDEX_ADVICE_THRESHOLD = 50_000

_SERVER = "SELECT split_part(current_setting('server_version'), ' ', 1), pg_is_in_recovery()"
_EXTENSION_NAMES = {"pgvector": "vector", "citus": "citus"}
_MEASURED_TABLES = ("tickets", "embeddings", "keywords", "term_statistics", "labels")


@dataclass(frozen=True)
class ModelHealth:
    """One model's vector count and queue."""

    name: str
    dimensions: int | None
    active: bool
    vectors: int
    queued: int
    retrying: int  # the queued tickets that have failed before
    set_aside: int
    oldest_seconds: float | None  # the age of the oldest queued ticket without a vector
    error: str | None  # the message of one failure


@dataclass
class Health:
    """A health report. The fields after `revision` are unset if the schema could not be read."""

    versions: dict[str, str] = field(default_factory=dict)
    standby: bool = False
    distributed: bool = False
    revision: str | None = None
    tickets: int | None = None
    models: list[ModelHealth] = field(default_factory=list)
    bytes: dict[str, int] = field(default_factory=dict)  # the size of each table with its indexes
    index: IndexStatus | None = None
    problems: list[str] = field(default_factory=list)  # any makes the database unhealthy
    advice: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as JSON-compatible values."""
        return {"healthy": not self.problems, **asdict(self)}


def check_health(engine: Engine) -> Health:
    """Return the health report of engine's database. A database error is reported among its problems."""
    health = Health(versions={"ticketsearch": version("ticketsearch")})
    try:
        with connect_autocommit(engine) as connection:
            health.versions["postgresql"], health.standby = execute_sql(connection, _SERVER).one()
            for label, name in _EXTENSION_NAMES.items():
                if extension := catalog.get_extension(connection, name):
                    health.versions[label] = extension.version
            health.revision = migration_runner.get_revision(connection)
            migration_runner.check_revision(connection)
            _inspect_schema(connection, health)
    except DatabaseError as error:
        health.problems.append(str(error))
    return health


def get_model_health(engine: Engine) -> list[ModelHealth]:
    """Return the vector count and queue of each model, the active one first. Raises DatabaseError."""
    with migration_runner.connect_checked(engine) as connection:
        return [_inspect_model(connection, model) for model in embedding_models.list_models(connection)]


def _inspect_schema(connection: Connection, health: Health) -> None:
    models = embedding_models.list_models(connection)
    health.distributed = catalog.is_distributed(connection)
    health.models = [_inspect_model(connection, model) for model in models]
    health.bytes = {table: catalog.get_relation_size(connection, table) for table in _MEASURED_TABLES}
    health.index = get_index_status(connection, models[0].id)
    health.tickets = ticket_count = connection.execute(select(func.count()).select_from(Ticket)).scalar_one()

    for model, model_health in zip(models, health.models, strict=True):
        health.problems += _list_queue_problems(model, model_health)
        _check_model_pin(model, model_health, health)
    if incomplete_count := count_incomplete_tickets(connection):
        health.problems.append(
            f"{incomplete_count:,} tickets were written with triggers disabled, and searches can miss them; "
            "run `ticketsearch db refresh`."
        )
    if health.index.state == "broken":
        health.problems.append(
            "An index build was interrupted; run `ticketsearch index enable` or `disable`."
        )
    elif health.index.state == "on":
        health.advice += _list_index_advice(connection, models[0])
        if is_index_bloated(connection, models[0]):
            health.problems.append(
                "The index is bloated, because vacuum cannot safely clean it before pgvector 0.8.4; "
                "`ticketsearch index enable` rebuilds it."
            )
    elif health.index.state == "off" and ticket_count >= INDEX_ADVICE_THRESHOLD:
        health.advice.append(f"At {ticket_count:,} tickets, `ticketsearch index enable` speeds up searches.")
    if ticket_count > 2 * connection.execute(select(CollectionStatistics.ticket_count)).scalar_one() + 10:
        health.advice.append("The term statistics are stale; run a worker, or `ticketsearch db refresh`.")


def _check_model_pin(model: Model, model_health: ModelHealth, health: Health) -> None:
    """A monitoring host need not be able to load the model, so only a changed one is a problem."""
    if model.pin.probe is None:
        if model.embeds and model_health.vectors:
            health.advice.append(f"{model.name} is not pinned yet; run `ticketsearch worker --once`.")
    elif not encoders.is_downloaded(model.name, model.pin.revision):
        health.advice.append(f"{model.name} was not verified, because this machine has not downloaded it.")
    else:
        try:
            model.load_encoder(refresh=True)
        except encoders.ModelChangedError as error:
            health.problems.append(str(error))
        except ModelError as error:
            health.advice.append(f"{model.name} was not verified. {error}")


def _inspect_model(connection: Connection, model: Model) -> ModelHealth:
    has_no_vector, is_due = Embedding.embedding.is_(None), Embedding.due_at.is_not(None)
    # A ticket that is queued for a new vector is still served by its old one.
    oldest_queued_at = func.min(Embedding.queued_at).filter(has_no_vector, is_due)
    statement = select(
        func.count(Embedding.embedding).label("vectors"),
        func.count().filter(is_due).label("queued"),
        func.count(Embedding.error).filter(is_due).label("retrying"),
        func.count().filter(has_no_vector, ~is_due).label("set_aside"),
        func.date_part("epoch", func.now() - oldest_queued_at).label("oldest_seconds"),
        func.max(Embedding.error).label("error"),
    ).where(Embedding.model_id == model.id)
    counts = connection.execute(statement).mappings().one()
    return ModelHealth(model.name, model.dimensions, model.active, **counts)


def _list_queue_problems(model: Model, health: ModelHealth) -> Iterator[str]:
    if health.set_aside:
        yield (
            f"{health.set_aside:,} tickets are set aside for {model.name} ({health.error}). "
            "After fixing the cause, run `ticketsearch worker --retry --once`."
        )
    # The backfill of an inactive model can take hours.
    if model.active and model.embeds and (health.oldest_seconds or 0) > MAX_QUEUE_AGE_SECONDS:
        yield (
            f"Tickets have been queued for over {MAX_QUEUE_AGE_SECONDS // 60} minutes; "
            "run `ticketsearch worker`."
        )


def _list_index_advice(connection: Connection, model: Model) -> Iterator[str]:
    if lsh.get_readiness(connection, model.id):
        if lsh.has_drifted(connection, model.id):
            yield "The mean vector has moved since the LSH build; `ticketsearch index enable` rebuilds it."
        return
    required = definitions.list_required_partial_indexes(connection, model)
    if required.keys() - definitions.list_optional_indexes(connection).keys():
        yield "A large category has no partial index; `ticketsearch index enable` builds it."
