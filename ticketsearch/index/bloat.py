"""Detecting the growth of HNSW indexes that vacuum must skip, as it must before pgvector 0.8.4."""

from sqlalchemy import Connection, func, select

from ticketsearch.database import catalog
from ticketsearch.index import definitions
from ticketsearch.models import CollectionStatistics, Embedding
from ticketsearch.repositories.embedding_models import Model

MAX_BLOAT_FACTOR = 1.5
MIN_WASTED_BYTES = 2**20

PAGE_BYTES = 8192
USABLE_PAGE_BYTES = 8152
# An element's header and its list of neighbours.
ELEMENT_OVERHEAD_BYTES = 296


def is_index_bloated(connection: Connection, model: Model) -> bool:
    """Return whether vacuum skips model's HNSW index, and it exceeds MAX_BLOAT_FACTOR times its due size."""
    if "vacuum_index_cleanup=off" not in catalog.list_storage_parameters(connection, "embeddings"):
        return False
    if not definitions.has_hnsw_index(connection, model.id):
        return False
    # The stored count includes the tickets that row-level security hides from this role.
    visible_count = select(func.count()).where(Embedding.model_id == model.id).scalar_subquery()
    ticket_count = max(
        connection.execute(select(visible_count)).scalar_one(),
        connection.execute(select(CollectionStatistics.ticket_count)).scalar_one(),
    )
    element_bytes = definitions.get_key_bytes(model) + ELEMENT_OVERHEAD_BYTES
    # An element that exceeds a page takes two.
    expected_bytes = ticket_count * PAGE_BYTES / (USABLE_PAGE_BYTES // element_bytes or 0.5)
    actual_bytes = catalog.get_relation_size(
        connection, definitions.get_hnsw_index_name(connection, model.id)
    )
    return actual_bytes > max(MAX_BLOAT_FACTOR * expected_bytes, expected_bytes + MIN_WASTED_BYTES)
