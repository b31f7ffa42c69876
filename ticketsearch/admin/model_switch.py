"""Adding, switching and dropping embedding models, concurrently with searches and writes.

Workers maintain the vectors of every registered model, so a switch is one short transaction. Each
operation is one sequence of steps, which is either executed or rendered as a script for a DBA.
"""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial

from psycopg import sql
from sqlalchemy import Connection, Engine, func, select

from ticketsearch import encoders, index
from ticketsearch.database import migration_runner
from ticketsearch.database.steps import Step, plan_pages, plan_wait, run_steps
from ticketsearch.errors import InputError
from ticketsearch.index import definitions
from ticketsearch.index.maintenance import build_drop_index_sql
from ticketsearch.models import Embedding
from ticketsearch.repositories import embedding_models
from ticketsearch.repositories.embedding_models import Model
from ticketsearch.worker import Worker


def add_model(engine: Engine, name: str) -> Model:
    """Register the model called name, and queue every ticket for it. Idempotent.

    Raises:
        ModelError: The model cannot be loaded.
        DatabaseError: Another transaction stayed open for steps.TRANSACTION_TIMEOUT_SECONDS.
    """
    with migration_runner.connect_checked(engine) as connection:
        run_steps(connection, _plan_add(connection, name))
        return get_model(connection, name)


def backfill_model(
    engine: Engine, name: str | None = None, progress: Callable[[int], object] = lambda _: None
) -> int:
    """Embed the queued tickets, and return how many were claimed.

    Args:
        engine: The database.
        name: The model; by default every model.
        progress: Called with the size of each batch.

    Raises:
        InputError: The database has no such model.
        ModelError: The model cannot be loaded or run.
    """
    with migration_runner.connect_checked(engine) as connection:
        name = name and get_model(connection, name).name
    return Worker(engine).drain(name, progress)


def switch_model(engine: Engine, name: str, *, force: bool = False) -> Model:
    """Backfill the model called name, index it if the active model is indexed, and activate it.

    Args:
        engine: The database.
        name: A model that `add_model` has registered.
        force: Skip the backfill and the check for missing vectors.

    Raises:
        InputError: The database has no such model.
        ModelError: A ticket has a vector from the active model and none from this one.
    """
    with migration_runner.connect_checked(engine) as connection:
        run_steps(connection, _plan_switch(connection, name, force=force, is_script=False))
        return get_model(connection, name)


def drop_model(engine: Engine, name: str) -> None:
    """Remove the model called name, with its vectors and indexes. A repeated call resumes the removal.

    Raises:
        InputError: The model is active, or the database has no such model.
        DatabaseError: Another transaction stayed open for steps.TRANSACTION_TIMEOUT_SECONDS.
    """
    with migration_runner.connect_checked(engine) as connection:
        run_steps(connection, _plan_drop(connection, name))


def build_add_sql(engine: Engine, name: str) -> list[str]:
    """Return the script that is equivalent to `add_model`."""
    with migration_runner.connect_checked(engine) as connection:
        return [step.sql for step in _plan_add(connection, name)]


def build_switch_sql(engine: Engine, name: str, *, force: bool = False) -> list[str]:
    """Return the script that is equivalent to `switch_model`, except that workers do the backfill."""
    with migration_runner.connect_checked(engine) as connection:
        return [step.sql for step in _plan_switch(connection, name, force=force, is_script=True)]


def build_drop_sql(engine: Engine, name: str) -> list[str]:
    """Return the script that is equivalent to `drop_model`."""
    with migration_runner.connect_checked(engine) as connection:
        return [step.sql for step in _plan_drop(connection, name)]


def _plan_add(connection: Connection, name: str) -> Iterator[Step]:
    name = encoders.normalize_model_name(name)
    registered_model = _find_model(connection, name)
    dimensions = (
        (registered_model and registered_model.dimensions)
        or encoders.parse_external_dimensions(name)
        or encoders.load_encoder(name).dimensions
    )
    yield Step(
        f"INSERT INTO ticketsearch.models (name, dimensions) VALUES ({sql.quote(name)}, {dimensions})\n"
        "ON CONFLICT (name) DO UPDATE SET dimensions = excluded.dimensions"
    )
    if registered_model is None and not encoders.parse_external_dimensions(name):
        pin = encoders.compute_pin(encoders.load_encoder(name))
        yield Step(f"SELECT ticketsearch.pin_model({', '.join(map(sql.quote, (name, *astuple(pin))))})")
    # A transaction that cannot see the new model does not queue its tickets for it.
    yield plan_wait(connection)
    model_id = f"(SELECT id FROM ticketsearch.models WHERE name = {sql.quote(name)})"
    yield plan_pages(connection, "enqueue_page", model_id)


def _plan_switch(connection: Connection, name: str, *, force: bool, is_script: bool) -> Iterator[Step]:
    old_model, new_model = embedding_models.list_models(connection)[0], get_model(connection, name)
    if new_model.active:
        return
    yield plan_pages(connection, "enqueue_page", new_model.id)
    final_calls = [f"ticketsearch.activate_model({new_model.id})"]
    if not force:
        # Tickets that are written during the backfill do not prevent the switch.
        cutoff = "now()" if is_script else sql.quote(connection.scalar(select(func.now())))
        yield Step(
            "-- Wait until the workers have emptied ticketsearch.queue.",
            partial(backfill_model, connection.engine, new_model.name),
        )
        # In the same statement, since psql continues after an error by default.
        final_calls.insert(0, f"ticketsearch.check_model_coverage({old_model.id}, {new_model.id}, {cutoff})")
    if method := definitions.get_active_method(connection, old_model.id):
        if not force:
            yield Step(f"SELECT {final_calls[0]}")
        yield Step(
            ";\n".join(index.build_enable_sql(connection.engine, new_model.name, method=method)),
            partial(index.enable, connection.engine, new_model.name, method=method),
        )
    yield Step(f"SELECT {', '.join(final_calls)}")


def _plan_drop(connection: Connection, name: str) -> Iterator[Step]:
    model_ids = _list_orphaned_model_ids(connection)
    if not model_ids or _find_model(connection, name):
        if (model := get_model(connection, name)).active:
            raise InputError(f"{model.name} is the active model; switch to another first.")
        model_ids.add(model.id)
        yield Step(f"DELETE FROM ticketsearch.models WHERE id = {model.id} AND NOT active")
    yield plan_wait(connection)
    for model_id in sorted(model_ids):
        for index_name in definitions.list_hnsw_indexes(connection, model_id):
            yield Step(build_drop_index_sql(index_name))
        yield plan_pages(connection, "delete_embedding_page", model_id)


def _list_orphaned_model_ids(connection: Connection) -> set[int]:
    """Return the ids of dropped models that still have rows or an index."""
    model_ids = set(connection.scalars(select(Embedding.model_id).distinct()))
    index_names = definitions.list_optional_indexes(connection)
    model_ids.update(filter(None, map(definitions.parse_model_id, index_names)))
    return model_ids - {model.id for model in embedding_models.list_models(connection)}


def _find_model(connection: Connection, name: str) -> Model | None:
    names = (name, encoders.normalize_model_name(name))
    return next((model for model in embedding_models.list_models(connection) if model.name in names), None)


def get_model(connection: Connection, name: str) -> Model:
    """Return the registered model called name. Raises InputError if there is none."""
    if (model := _find_model(connection, name)) is None:
        raise InputError(f"This database has no model {name}; see `ticketsearch model list` and `model add`.")
    return model
