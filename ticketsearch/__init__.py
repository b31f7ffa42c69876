"""Find the solved helpdesk tickets that help most, on PostgreSQL and pgvector."""

lazy from ticketsearch.database.engines import connect, connect_async
lazy from ticketsearch.errors import DatabaseError, InputError, ModelError, SchemaError, TicketSearchError
lazy from ticketsearch.importing import ImportOptions, import_files
lazy from ticketsearch.models.hit import Hit
lazy from ticketsearch.models.ticket import Ticket
lazy from ticketsearch.repositories.async_tickets import AsyncTicketRepository
lazy from ticketsearch.repositories.labels import LabelRepository, Query
lazy from ticketsearch.repositories.tickets import TicketRepository
lazy from ticketsearch.vectors import top_k_search

__all__ = [
    "AsyncTicketRepository",
    "DatabaseError",
    "Hit",
    "ImportOptions",
    "InputError",
    "LabelRepository",
    "ModelError",
    "Query",
    "SchemaError",
    "Ticket",
    "TicketRepository",
    "TicketSearchError",
    "connect",
    "connect_async",
    "import_files",
    "top_k_search",
]
