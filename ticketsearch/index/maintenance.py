"""Building and dropping the optional indexes, concurrently with writes and searches."""

import logging
import threading
from typing import get_args

from sqlalchemy import Connection, Engine, func, select

from ticketsearch.database import catalog, migration_runner
from ticketsearch.database.statements import connect_autocommit
from ticketsearch.database.steps import Step, run_steps
from ticketsearch.errors import DatabaseError, InputError
from ticketsearch.index import definitions, lsh
from ticketsearch.index.bloat import is_index_bloated
from ticketsearch.index.definitions import Method
from ticketsearch.models import CollectionStatistics
from ticketsearch.repositories import embedding_models
from ticketsearch.repositories.embedding_models import Model

logger = logging.getLogger("ticketsearch")

MIN_PGVECTOR_VERSION = (0, 8)
# Earlier versions can overflow a buffer in a parallel build, and corrupt the index in vacuum.
SAFE_PARALLEL_BUILD_VERSION = (0, 8, 2)
SAFE_VACUUM_VERSION = (0, 8, 4)

BYTES_PER_GRAPH_NODE = 750
BLOAT_CHECK_INTERVAL_SECONDS = 600


def enable(engine: Engine, model: str | None = None, *, method: Method | None = None) -> None:
    """Without blocking writes, build missing indexes, drop invalid and obsolete ones, rebuild bloated ones.

    Args:
        engine: The database, as its owner.
        model: The name of the model to index; by default the active one.
        method: "hnsw" or "lsh"; by default the model's current method, or else "hnsw". The model's index
            of the other method is dropped after the build.

    Raises:
        InputError: The method is unknown, or the model's dimensions are, since it has no vectors.
        DatabaseError: pgvector is older than 0.8, another build is running, or the build failed.
    """
    with migration_runner.connect_checked(engine) as connection:
        resolved_model = _resolve_indexable_model(connection, model)
        method = _resolve_method(connection, resolved_model, method)
        steps = _plan_build(connection, resolved_model, method)
        if method == "hnsw":
            _warn_if_memory_is_low(connection, resolved_model)
        try:
            run_steps(connection, steps)
        except DatabaseError, KeyboardInterrupt:
            connection.invalidate()
            with connect_autocommit(engine) as cleanup_connection:
                run_steps(cleanup_connection, map(Step, _plan_cleanup(cleanup_connection)))
            raise


def disable(engine: Engine) -> None:
    """Drop every optional index, so that all searches are exact.

    Args:
        engine: The database, as its owner.

    Raises:
        DatabaseError: The database is unreachable, or refused a statement.
    """
    with migration_runner.connect_checked(engine) as connection:
        run_steps(connection, _plan_drop(connection))


def rebuild_bloated_indexes(engine: Engine) -> None:
    """Run `enable` for each model whose index is bloated. Does nothing unless the role owns the tables."""
    with migration_runner.connect_checked(engine) as connection:
        if not catalog.is_table_owner(connection, "embeddings"):
            return
        if catalog.is_index_build_running(connection, "embeddings"):
            return
        for model in embedding_models.list_models(connection):
            if is_index_bloated(connection, model):
                enable(engine, model.name)


def run_bloat_checks(engine: Engine, stop: threading.Event) -> None:
    """Call `rebuild_bloated_indexes` periodically until stop is set. Database errors are logged."""
    while not stop.wait(BLOAT_CHECK_INTERVAL_SECONDS):
        try:
            rebuild_bloated_indexes(engine)
        except DatabaseError as error:
            logger.warning("Index maintenance failed: %s", error)


def build_enable_sql(engine: Engine, model: str | None = None, *, method: Method | None = None) -> list[str]:
    """Return the statements that `enable` would run now. They cannot run in a transaction block."""
    with migration_runner.connect_checked(engine) as connection:
        resolved_model = _resolve_indexable_model(connection, model)
        method = _resolve_method(connection, resolved_model, method)
        return [step.sql for step in _plan_build(connection, resolved_model, method)]


def build_disable_sql(engine: Engine) -> list[str]:
    """Return the statements that `disable` would run now. They cannot run in a transaction block."""
    with migration_runner.connect_checked(engine) as connection:
        return [step.sql for step in _plan_drop(connection)]


def build_drop_index_sql(name: str) -> str:
    """Return the statement that drops the index called name, if it exists."""
    return f'DROP INDEX CONCURRENTLY IF EXISTS ticketsearch."{name.replace('"', '""')}"'


def _resolve_indexable_model(connection: Connection, model_name: str | None) -> Model:
    model = embedding_models.resolve_model(connection, model_name)
    if not isinstance(model, Model) or model.dimensions is None:
        raise InputError(f"The model {model.name} has no vectors yet; import tickets first.")
    return model


def _resolve_method(connection: Connection, model: Model, method: Method | None) -> Method:
    if method is None:
        return "hnsw" if lsh.get_readiness(connection, model.id) is None else "lsh"
    if method not in get_args(Method.__value__):
        raise InputError(f"method must be hnsw or lsh; got {method!r}.")
    return method


def _plan_build(connection: Connection, model: Model, method: Method) -> list[Step]:
    if catalog.get_pgvector_version(connection) < MIN_PGVECTOR_VERSION:
        raise DatabaseError("The index needs pgvector 0.8 or later; a DBA must update the extension.")
    if catalog.is_index_build_running(connection, "embeddings") or lsh.is_build_running(connection):
        raise DatabaseError(lsh.BUILD_RUNNING_MESSAGE)

    required = definitions.list_required_indexes(connection, model, method)
    existing = definitions.list_optional_indexes(connection)
    is_bloated = is_index_bloated(connection, model)
    kept = [
        name
        for name, is_valid in existing.items()
        if is_valid and (name in required or definitions.parse_model_id(name) != model.id)
    ]
    has_hnsw = any(map(definitions.parse_model_id, [*required, *kept]))
    statements = [
        *(build_drop_index_sql(name) for name in existing if name not in kept),
        *_build_storage_parameter_sql(connection, has_hnsw=has_hnsw, is_building=method == "hnsw"),
        *(
            f"CREATE INDEX CONCURRENTLY {name} ON ticketsearch.{definition}"
            for name, definition in required.items()
            if name not in kept
        ),
        *(
            f"REINDEX INDEX CONCURRENTLY ticketsearch.{name}"
            for name in required
            if is_bloated and name in kept and definitions.parse_model_id(name)
        ),
        *_build_storage_parameter_sql(connection, has_hnsw=has_hnsw),
        "ANALYZE ticketsearch.embeddings",
    ]
    # In this order, the index of the other method serves searches until the new one is complete.
    if method == "lsh":
        return [lsh.plan_build(connection, model.id), *map(Step, statements)]
    return [*map(Step, statements), *lsh.plan_drop(connection, model.id)]


def _plan_drop(connection: Connection) -> list[Step]:
    steps = [
        step
        for model in embedding_models.list_models(connection)
        for step in lsh.plan_drop(connection, model.id)
    ]
    steps += (Step(build_drop_index_sql(name)) for name in definitions.list_optional_indexes(connection))
    return [*steps, *map(Step, _build_storage_parameter_sql(connection, has_hnsw=False))]


def _plan_cleanup(connection: Connection) -> list[str]:
    existing = definitions.list_optional_indexes(connection)
    has_hnsw = any(is_valid and definitions.parse_model_id(name) for name, is_valid in existing.items())
    return [
        *(build_drop_index_sql(name) for name, is_valid in existing.items() if not is_valid),
        *_build_storage_parameter_sql(connection, has_hnsw=has_hnsw),
    ]


def _build_storage_parameter_sql(
    connection: Connection, *, has_hnsw: bool, is_building: bool = False
) -> list[str]:
    """Disable parallel builds and index vacuuming on the pgvector versions where they are unsafe.

    Storage parameters, unlike session settings, also apply behind a pooler and on Citus shards.
    """
    version = catalog.get_pgvector_version(connection)
    actions = [
        "SET (parallel_workers = 0)"
        if is_building and version < SAFE_PARALLEL_BUILD_VERSION
        else "RESET (parallel_workers)",
        "SET (vacuum_index_cleanup = off)"
        if has_hnsw and version < SAFE_VACUUM_VERSION
        else "RESET (vacuum_index_cleanup)",
    ]
    return [f"ALTER TABLE ticketsearch.embeddings {action}" for action in actions]


def _warn_if_memory_is_low(connection: Connection, model: Model) -> None:
    """pgvector builds a graph that exceeds maintenance_work_mem on disk, which is many times slower."""
    if definitions.has_hnsw_index(connection, model.id) or catalog.is_distributed(connection):
        return
    ticket_count, available_bytes = connection.execute(
        select(
            CollectionStatistics.ticket_count,
            func.pg_size_bytes(func.current_setting("maintenance_work_mem")),
        )
    ).one()
    vector_bytes = definitions.get_key_bytes(model)
    if (required_bytes := ticket_count * (vector_bytes + BYTES_PER_GRAPH_NODE)) > available_bytes:
        logger.warning(
            "The build will be slow: it needs a maintenance_work_mem of %d MB, and has %d MB.",
            required_bytes // 2**20 + 1,
            available_bytes // 2**20,
        )
