"""Long administrative jobs as sequences of steps, which are either executed or rendered as a script."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from psycopg import sql
from sqlalchemy import Connection

from ticketsearch.database.statements import execute_sql
from ticketsearch.errors import DatabaseError

TRANSACTION_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.05

# Transactions that hold a lock that meets the condition, or whose snapshot can predate a change to models.
_OPEN_TRANSACTIONS = """SELECT DISTINCT virtualtransaction FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
            AND ({lock_condition} OR backend_xmin IS NOT NULL)"""
_READ_LOCK = "relation IN ('ticketsearch.models'::regclass, 'ticketsearch.tickets'::regclass)"
_WRITE_LOCK = (
    "mode = 'RowExclusiveLock' "
    "AND relation IN ('ticketsearch.tickets'::regclass, 'ticketsearch.embeddings'::regclass)"
)
_WAIT_LOOP = """DO $$
DECLARE pending text[];  -- waits until the transactions that are open now have ended
BEGIN
    LOOP
        pending := ARRAY({query}
            AND (pending IS NULL OR virtualtransaction = ANY (pending)));
        EXIT WHEN pending = '{{}}';
        COMMIT;
        PERFORM pg_sleep(0.1);
    END LOOP;
END $$"""
_PAGE_LOOP = """DECLARE after_id text := ''; page record;
BEGIN
    WHILE after_id IS NOT NULL LOOP
        SELECT * INTO page FROM ticketsearch.{function}({model_id}, after_id);
        COMMIT;
        IF page.skipped_count > 0 THEN PERFORM pg_sleep(0.1); ELSE after_id := page.last_id; END IF;
    END LOOP;
END"""


@dataclass(frozen=True)
class Step:
    """One line of a script. `action` replaces `sql` where the client does more than run the statement."""

    sql: str
    action: Callable[[], object] | None = None


def run_steps(connection: Connection, steps: Iterable[Step]) -> None:
    """Execute steps in order, on a connection in autocommit mode."""
    for step in steps:
        if step.action:
            step.action()
        else:
            execute_sql(connection, step.sql)


def plan_wait(connection: Connection, *, include_readers: bool = True) -> Step:
    """Return the step that waits for the transactions that may not see a change to the table models.

    Without include_readers, it ignores an idle READ COMMITTED transaction that has written no ticket.
    """
    query = _OPEN_TRANSACTIONS.format(lock_condition=_READ_LOCK if include_readers else _WRITE_LOCK)
    return Step(_WAIT_LOOP.format(query=query), partial(_wait_for_transactions, connection, query))


def plan_pages(connection: Connection, function: str, model_id: int | str) -> Step:
    """Return the step that calls an SQL function for each page of tickets. model_id may be an expression."""
    body = _PAGE_LOOP.format(function=function, model_id=model_id)
    script = f"DO {sql.quote(body)}" if "$$" in body else f"DO $$\n{body} $$"
    return Step(script, partial(_run_pages, connection, function, model_id))


def _run_pages(connection: Connection, function: str, model_id: int | str) -> None:
    """Run one statement for each page, so that statement_timeout does not limit the whole job."""
    after_id: str | None = ""
    while after_id is not None:
        statement = f"SELECT * FROM ticketsearch.{function}({model_id}, {sql.quote(after_id)})"
        deadline = time.monotonic() + TRANSACTION_TIMEOUT_SECONDS
        while (page := execute_sql(connection, statement).one()).skipped_count:  # rows were locked
            _sleep_before_retry(deadline)
        after_id = page.last_id


def _wait_for_transactions(connection: Connection, query: str) -> None:
    deadline = time.monotonic() + TRANSACTION_TIMEOUT_SECONDS
    pending = set(execute_sql(connection, query).scalars())
    while pending := pending.intersection(execute_sql(connection, query).scalars()):
        _sleep_before_retry(deadline)


def _sleep_before_retry(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise DatabaseError(
            f"Another transaction has been open for over {TRANSACTION_TIMEOUT_SECONDS} s; "
            "run this command again after it ends."
        )
    time.sleep(POLL_INTERVAL_SECONDS)
