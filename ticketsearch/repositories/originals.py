"""The ticket behind a resolution such as "Duplicate of HD-12"."""

from sqlalchemy import Text, select

from ticketsearch.database.functions import call_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import Ticket, TicketKeywords
from ticketsearch.repositories.tickets import TicketRepository, get_connection


def find_original(tickets: TicketRepository, ticket_id: str) -> Ticket | None:
    """Return the ticket with the fix that the resolution of `ticket_id` refers to, or None.

    Raises:
        DatabaseError: The query failed.
    """
    connection = get_connection(tickets.session)
    # Two statements, because Citus would evaluate a function of a distributed row on one shard.
    get_reference = select(TicketKeywords.fix_reference).where(TicketKeywords.ticket_id == ticket_id)
    if (reference := execute_statement(connection, get_reference).scalar()) is None:
        return None
    follow_reference = select(call_function("find_original", ticket_id, reference, returns=Text))
    original_id = execute_statement(connection, follow_reference).scalar()
    return None if original_id is None else tickets.get(original_id)
