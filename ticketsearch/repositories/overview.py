"""Aggregate counts of the ticket collection."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ticketsearch.database.statements import execute_statement
from ticketsearch.models.ticket import Ticket
from ticketsearch.repositories.tickets import get_connection


class TicketCounts(NamedTuple):
    by_status: Counter[str]
    by_category: Counter[str]


def count_tickets(session: Session) -> TicketCounts:
    """Count the tickets visible to `session` by status and by category, in one table scan.

    Raises:
        DatabaseError: The query failed.
    """
    statement = select(Ticket.status, Ticket.category, func.count().label("ticket_count")).group_by(
        Ticket.status, Ticket.category
    )
    counts = TicketCounts(Counter(), Counter())
    for row in execute_statement(get_connection(session), statement):
        counts.by_status[row.status] += row.ticket_count
        if row.category:
            counts.by_category[row.category] += row.ticket_count
    return counts
