"""Keeps a session consistent with the repository's statements, which bypass its unit of work.

The repository's tickets belong to no session, so they outlive a commit. When a relationship or
`session.add` brings one into a session, it is made persistent there instead of being inserted again.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, event, inspect, select
from sqlalchemy.orm import Session, make_transient_to_detached
from sqlalchemy.orm.attributes import flag_modified, set_committed_value

from ticketsearch.database.functions import match_any
from ticketsearch.database.statements import execute_statement
from ticketsearch.models.ticket import FIELDS, TIME_FIELDS, Ticket, parse_utc_time

# In InstanceState.info from the ORM's INSERT of a ticket until the end of that flush.
_INSERTED_KEY = "ticketsearch.inserted"


def is_flushing(session: Session) -> bool:
    """Return whether the caller runs inside a flush event. SQLAlchemy has no public equivalent."""
    return session._flushing


def record_saved_tickets(session: Session, saved: Iterable[tuple[Ticket, Mapping[str, Any]]]) -> None:
    """Update session after a save of (ticket, validated row) pairs, in time linear in their number."""
    has_instances = len(session.identity_map) > 0
    for ticket, row in saved:
        ticket.mark_as_stored()
        state = inspect(ticket)
        if state.session is session and state.pending and _INSERTED_KEY not in state.info:
            _make_persistent(session, ticket)
        # Setting the values, unlike expiring them, needs no later query, which AsyncSession forbids.
        if has_instances and (instance := _get_unmodified_instance(session, row["id"])):
            for name, value in row.items():
                is_time = name in TIME_FIELDS and value is not None
                set_committed_value(instance, name, parse_utc_time(name, value) if is_time else value)


def record_deleted_tickets(session: Session, ids: Iterable[str]) -> None:
    """Expire session's instances of the deleted tickets, so that `session.get` finds them gone."""
    for ticket_id in ids:
        if instance := _get_unmodified_instance(session, ticket_id):
            session.expire(instance)


def _get_unmodified_instance(session: Session, ticket_id: str) -> Ticket | None:
    instance: Ticket | None = session.identity_map.get(session.identity_key(Ticket, ticket_id))
    return None if instance is None or session.is_modified(instance) else instance


@event.listens_for(Session, "before_flush")
def _adopt_pending_tickets(session: Session, *_arguments: object) -> None:
    _adopt_stored_tickets(session, session.new)


@event.listens_for(Session, "transient_to_pending")
def _adopt_ticket_during_flush(session: Session, instance: object) -> None:
    # An application's before_flush listener can add a ticket after the listener above has run.
    if isinstance(instance, Ticket):
        inspect(instance).info.pop(_INSERTED_KEY, None)
        if is_flushing(session):
            _adopt_stored_tickets(session, [instance])


@event.listens_for(Ticket, "before_insert")
def _mark_as_inserted(_mapper: object, _connection: Connection, ticket: Ticket) -> None:
    inspect(ticket).info[_INSERTED_KEY] = True


def _adopt_stored_tickets(session: Session, instances: Iterable[object]) -> None:
    """Make the pending tickets persistent that came from a repository and whose rows exist."""
    tickets = [
        instance
        for instance in instances
        if isinstance(instance, Ticket) and "id" not in instance.list_changed_fields()
    ]
    if tickets:
        # A rollback or a delete may have removed a row, and session may belong to another database.
        statement = select(Ticket.id).where(match_any(Ticket.id, [ticket.id for ticket in tickets]))
        connection = session.connection(bind_arguments={"mapper": Ticket})
        stored_ids = set(execute_statement(connection, statement).scalars())
        for ticket in tickets:
            if ticket.id in stored_ids:
                _make_persistent(session, ticket)


def _make_persistent(session: Session, ticket: Ticket) -> None:
    changed_fields = ticket.list_changed_fields()
    for name in FIELDS:  # an attribute that was never set would count as expired
        setattr(ticket, name, getattr(ticket, name))
    session.expunge(ticket)
    # Two searches can return two instances of one ticket. A token gives the second its own identity.
    if session.identity_key(Ticket, ticket.id) in session.identity_map:
        inspect(ticket).identity_token = id(ticket)
    make_transient_to_detached(ticket)
    session.add(ticket)
    for name in changed_fields:
        flag_modified(ticket, name)
