"""Rebuilding the keywords and embeddings rows of tickets that were written with triggers disabled."""

from itertools import batched

from sqlalchemy import Connection, Engine, Integer, Text, func, select

from ticketsearch.database import migration_runner
from ticketsearch.database.functions import bind_text_array, call_function, call_table_function

BATCH_SIZE = 200


def count_incomplete_tickets(connection: Connection) -> int:
    """Return the number of tickets whose keywords or embeddings row is missing, or has outdated filters."""
    incomplete = call_table_function("list_incomplete_tickets", False, id=Text)
    return connection.execute(select(func.count()).select_from(incomplete)).scalar_one()


def repair_tickets(engine: Engine) -> int:
    """Rebuild missing and outdated rows, and delete those of deleted tickets. Return the ticket count.

    It commits after each batch, and skips tickets that another transaction is writing.

    Raises:
        DatabaseError: The role may not insert tickets, or the database is unreachable.
    """
    with migration_runner.connect_checked(engine) as connection:
        statement = select(call_function("delete_orphaned_rows", returns=Integer))
        ticket_count = connection.execute(statement).scalar_one()
        incomplete = call_table_function("list_incomplete_tickets", True, id=Text)
        for ids in batched(connection.scalars(select(incomplete.c.id)).all(), BATCH_SIZE, strict=False):
            statement = select(call_function("repair_tickets", bind_text_array(ids), returns=Integer))
            ticket_count += connection.execute(statement).scalar_one()
        return ticket_count
