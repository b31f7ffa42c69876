"""Refreshing the ranking statistics within a writing transaction. Otherwise a trigger does it at commit."""

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import CollectionStatistics

# Below this many tickets, a save refreshes the statistics itself.
SMALL_COLLECTION_SIZE = 1000
# On Citus, the expected number of checks while as many tickets are written as the collection has.
CHECKS_PER_COLLECTION = 50

_TICKET_COUNT = select(CollectionStatistics.ticket_count).scalar_subquery()


def refresh_after_save(connection: Connection, written_count: int) -> None:
    """Refresh stale statistics if that is cheap relative to the write, so the transaction sees them."""
    is_cheap = and_(
        max(SMALL_COLLECTION_SIZE, 2 * written_count) > _TICKET_COUNT,
        func.current_setting("transaction_isolation") == "read committed",
    )
    condition = or_(is_cheap, _is_citus_check_due(written_count))
    execute_statement(connection, select(functions.refresh_statistics()).where(condition))


def refresh_after_delete(connection: Connection, deleted_count: int) -> None:
    """On Citus, refresh stale statistics if the role may."""
    may_refresh = func.has_table_privilege("ticketsearch.tickets", "INSERT")
    statement = select(functions.refresh_statistics()).where(_is_citus_check_due(deleted_count), may_refresh)
    execute_statement(connection, statement)


def _is_citus_check_due(changed_count: int) -> ColumnElement[bool]:
    """Citus has no trigger for the statistics. A check counts the tickets, so writes are sampled."""
    return and_(
        func.to_regclass("pg_dist_node").is_not(None),
        func.random() * _TICKET_COUNT < CHECKS_PER_COLLECTION * changed_count,
    )
