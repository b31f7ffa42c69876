"""The queries that imports and exports need besides those of `TicketRepository`."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ARRAY, REAL, Connection, cast, func, select, text

from ticketsearch.database.functions import bind_text_array, match_any
from ticketsearch.models import CollectionStatistics, Embedding, Ticket

IDENTITY_TEXT_LENGTH = 200

_SELECT_IDENTITIES = select(
    Ticket.id,
    func.left(func.coalesce(Ticket.title, ""), IDENTITY_TEXT_LENGTH).label("title"),
    func.left(func.coalesce(Ticket.description, ""), IDENTITY_TEXT_LENGTH).label("description"),
    Ticket.created_at,
)
# VACUUM skips, with a warning, the tables that the role does not own.
_VACUUM = text("""
    VACUUM (ANALYZE, SKIP_LOCKED, INDEX_CLEANUP OFF, TRUNCATE OFF)
        ticketsearch.embeddings, ticketsearch.keywords,
        ticketsearch.tickets (id, status, category, created_at)
""")


class TicketIdentity(NamedTuple):
    """The fields that tell two tickets apart. Texts are truncated to IDENTITY_TEXT_LENGTH, and never None."""

    id: str
    title: str
    description: str
    created_at: datetime | None


def begin_import(connection: Connection) -> None:
    """Tell the triggers that the current transaction is one batch of an import."""
    # Citus propagates SET LOCAL to the shards, but not set_config().
    connection.execute(text("SET LOCAL ticketsearch.defer_statistics = on"))
    connection.execute(text("SET LOCAL ticketsearch.importing = on"))


def has_tickets(connection: Connection) -> bool:
    """Return whether the role can see any ticket."""
    return connection.scalar(select(Ticket.id).limit(1)) is not None


def get_counted_ticket_count(connection: Connection) -> int:
    """Return the number of tickets at the last refresh of the ranking statistics."""
    return connection.execute(select(CollectionStatistics.ticket_count)).scalar_one()


def get_identities(connection: Connection, ids: Iterable[str]) -> dict[str, TicketIdentity]:
    """Return the identities of the stored tickets among `ids`, by id."""
    rows = connection.execute(_SELECT_IDENTITIES.where(match_any(Ticket.id, ids)))
    return {row["id"]: TicketIdentity(**row) for row in rows.mappings()}


def find_prefixed_tickets(
    connection: Connection, identities: list[TicketIdentity]
) -> list[tuple[TicketIdentity, TicketIdentity]]:
    """Pair each of `identities` with the stored tickets that have its text, and its id as a suffix."""
    if not identities:
        return []
    candidates = (
        func.unnest(
            bind_text_array(each.id for each in identities),
            bind_text_array(each.title or each.description for each in identities),
        )
        .table_valued("id", "text", with_ordinality="position")
        .render_derived()
    )
    stored_text = func.left(
        func.coalesce(func.nullif(Ticket.title, ""), Ticket.description), IDENTITY_TEXT_LENGTH
    )
    statement = _SELECT_IDENTITIES.add_columns(candidates.c.position).where(
        stored_text == candidates.c.text,
        func.right(Ticket.id, func.length(candidates.c.id)) == candidates.c.id,
    )
    return [
        (identities[row.position - 1], TicketIdentity(row.id, row.title, row.description, row.created_at))
        for row in connection.execute(statement)
    ]


def get_embedded_ids(connection: Connection, ids: Iterable[str], model_id: int) -> set[str]:
    """Return those of `ids` that have a vector of the model `model_id`."""
    statement = select(Embedding.ticket_id).where(
        match_any(Embedding.ticket_id, ids),
        Embedding.model_id == model_id,
        Embedding.embedding.is_not(None),
    )
    return set(connection.scalars(statement))


def get_vectors(connection: Connection, ids: Iterable[str], model_id: int) -> dict[str, list[float]]:
    """Map those of `ids` that have a vector of the model `model_id` to that vector."""
    statement = select(Embedding.ticket_id, cast(Embedding.embedding, ARRAY(REAL)).label("vector")).where(
        match_any(Embedding.ticket_id, ids), Embedding.model_id == model_id, Embedding.embedding.is_not(None)
    )
    return {row.ticket_id: row.vector for row in connection.execute(statement)}


def vacuum_tables(connection: Connection) -> None:
    """Update the visibility map and the planner's statistics. `connection` must be in autocommit mode."""
    connection.execute(_VACUUM)
