"""The pending labels as a queue that several labellers share."""

import hashlib
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import delete, func, or_, select, tuple_, update
from sqlalchemy.orm import Session

from ticketsearch.database.functions import call_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import StoredLabel, Ticket
from ticketsearch.models.ticket import sanitize_text
from ticketsearch.repositories.labels import PENDING_ORDER, LabelRepository, Query
from ticketsearch.repositories.tickets import TicketRepository, get_connection

LEASE_DURATION = timedelta(minutes=5)
_IS_AVAILABLE = StoredLabel.relevance.is_(None) & or_(
    StoredLabel.leased_until.is_(None), StoredLabel.leased_until < func.now()
)

type Pair = tuple[str, str]  # a query id and a ticket id


def compute_ticket_digest(ticket: Ticket) -> str:
    """Return a hash of the text that a judge reads."""
    return hashlib.sha256(repr((ticket.title, ticket.description, ticket.resolution)).encode()).hexdigest()


class LabellingQueue:
    """Leases each pending pair to one labeller at a time, in the session's transaction. Never commits."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def lease_next(self, labeller: str, skipped: Collection[Pair] = ()) -> tuple[Query, Ticket] | None:
        """End the lease of labeller, and lease the first pending pair that is not leased or skipped."""
        self.release(labeller)
        connection = get_connection(self.session)
        excluded = [(sanitize_text(query_id), sanitize_text(ticket_id)) for query_id, ticket_id in skipped]
        key = tuple_(StoredLabel.query_id, StoredLabel.ticket_id)
        candidates = select(*key.clauses).where(_IS_AVAILABLE).order_by(*PENDING_ORDER).limit(1)
        while pair := execute_statement(connection, candidates.where(key.not_in(excluded))).first():
            # The update waits for a concurrent labeller's, and then matches no row.
            lease = (
                update(StoredLabel)
                .filter_by(**pair._mapping)
                .where(_IS_AVAILABLE)
                .values(leased_by=sanitize_text(labeller), leased_until=func.now() + LEASE_DURATION)
            )
            if execute_statement(connection, lease).rowcount:
                query = LabelRepository(self.session).query(pair.query_id)
                ticket = TicketRepository(self.session).get(pair.ticket_id)
                if query and ticket:
                    return query, ticket
            excluded.append((pair.query_id, pair.ticket_id))
        return None

    def release(self, labeller: str) -> None:
        """End the lease of labeller."""
        statement = update(StoredLabel).filter_by(leased_by=sanitize_text(labeller))
        execute_statement(get_connection(self.session), statement.values(leased_by=None, leased_until=None))

    def remove_query(self, query_id: str, judge: str | None = None) -> None:
        """Delete the query's pending labels and the votes of judge. Other votes stay, and keep the query."""
        connection, query_id = get_connection(self.session), sanitize_text(query_id)
        is_removed = or_(
            StoredLabel.relevance.is_(None), StoredLabel.judge == (judge and sanitize_text(judge))
        )
        execute_statement(connection, delete(StoredLabel).filter_by(query_id=query_id).where(is_removed))
        execute_statement(connection, update(StoredLabel).filter_by(query_id=query_id).values(pooled=False))
        execute_statement(connection, select(call_function("delete_unlabelled_query", query_id)))
