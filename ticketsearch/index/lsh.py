"""The state of the LSH index, and the steps that build and drop it. SQL functions maintain its rows."""

from functools import partial

from sqlalchemy import Connection, select

from ticketsearch.database.functions import call_function
from ticketsearch.database.statements import execute_sql
from ticketsearch.database.steps import Step, plan_pages, plan_wait, run_steps
from ticketsearch.errors import DatabaseError
from ticketsearch.models import EmbeddingModel, LshHash

BUILD_RUNNING_MESSAGE = "An index build is already running; `ticketsearch index status` shows its state."

_TRY_LOCK = "SELECT pg_try_advisory_xact_lock(hashtext('ticketsearch.lsh'), 0)"
_LOCK_HOLDERS = """
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = hashtext('ticketsearch.lsh')::oid
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def get_readiness(connection: Connection, model_id: int) -> bool | None:
    """Return whether searches use a model's LSH index, or None if no build has been started."""
    return connection.scalar(
        select(EmbeddingModel.is_lsh_ready).where(
            EmbeddingModel.id == model_id, EmbeddingModel.lsh_center.is_not(None)
        )
    )


def has_drifted(connection: Connection, model_id: int) -> bool:
    """Return whether the mean of a model's vectors has moved far from the center of their hashes."""
    return bool(connection.scalar(select(call_function("propose_lsh_center", model_id).is_not(None))))


def is_build_running(connection: Connection) -> bool:
    """Return whether a client is building or dropping an LSH index."""
    return bool(execute_sql(connection, _LOCK_HOLDERS).rowcount)


def plan_build(connection: Connection, model_id: int) -> Step:
    """Return the step that hashes a model's vectors. It writes only missing and outdated hashes."""
    return _plan_sync(
        connection,
        model_id,
        f"SELECT ticketsearch.start_lsh_build({model_id})",
        f"UPDATE ticketsearch.models SET is_lsh_ready = lsh_center IS NOT NULL WHERE id = {model_id}",
    )


def plan_drop(connection: Connection, model_id: int) -> list[Step]:
    """Return the step that deletes a model's hashes, if it has any."""
    has_hashes = connection.scalar(select(LshHash.model_id).where(LshHash.model_id == model_id).limit(1))
    if not has_hashes and get_readiness(connection, model_id) is None:
        return []
    reset_sql = (
        f"UPDATE ticketsearch.models SET lsh_center = NULL, is_lsh_ready = false WHERE id = {model_id}"
    )
    return [_plan_sync(connection, model_id, reset_sql)]


def _plan_sync(connection: Connection, model_id: int, center_sql: str, *final_statements: str) -> Step:
    steps = [
        Step(center_sql),
        # A writer that cannot see the change to lsh_center stores no hash, or an outdated one.
        plan_wait(connection, include_readers=False),
        plan_pages(connection, "sync_lsh_page", model_id),
        Step("VACUUM (ANALYZE) ticketsearch.lsh_hashes"),
        *map(Step, final_statements),
    ]
    return Step(";\n".join(step.sql for step in steps), partial(_run_exclusively, connection, steps))


def _run_exclusively(connection: Connection, steps: list[Step]) -> None:
    """An idle transaction holds the lock, since a session's lock does not work behind a pooler."""
    with connection.engine.connect().execution_options(isolation_level="READ COMMITTED") as lock_connection:
        if not execute_sql(lock_connection, _TRY_LOCK).scalar():
            raise DatabaseError(BUILD_RUNNING_MESSAGE)
        execute_sql(lock_connection, "SET LOCAL idle_in_transaction_session_timeout = 0")
        run_steps(connection, steps)
