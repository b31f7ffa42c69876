"""The state, size and recall of the optional index. Read-only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import Connection, Engine, func, select

from ticketsearch.database import catalog, migration_runner
from ticketsearch.database.statements import execute_sql
from ticketsearch.index import lsh
from ticketsearch.index.definitions import Method, has_hnsw_index, list_hnsw_indexes
from ticketsearch.models import Embedding
from ticketsearch.repositories import embedding_models

_TOP_COSINES = "SELECT cosine FROM ticketsearch.similar(%(id)s, 10, 'semantic', 'any', exact => %(exact)s)"


@dataclass(frozen=True)
class IndexStatus:
    """The index of one model.

    Attributes:
        state: "broken" means that an interrupted build left an incomplete index.
        bytes: The size of the model's HNSW indexes, or of every model's LSH hashes.
        recall: Recall@10 against exact search; None if not measured.
        queries: The number of tickets that recall was measured on.
        method: None if the state is "off".
    """

    state: Literal["off", "building", "broken", "on"]
    bytes: int
    recall: float | None = None
    queries: int = 0
    method: Method | None = None

    def __str__(self) -> str:
        size = f", {self.bytes / 1e6:,.1f} MB" if self.bytes else ""
        recall = "" if self.recall is None else f"; recall@10 is {self.recall:.3f} on {self.queries} tickets"
        return f"{self.state}{' (LSH)' * (self.method == 'lsh')}{size}{recall}"


def status(engine: Engine, queries: int = 50) -> IndexStatus:
    """Return the status of the active model's index.

    Args:
        engine: The database.
        queries: The number of stored tickets to measure recall on. Each costs one exact search.

    Raises:
        DatabaseError: The database is unreachable, or its schema is not current.
    """
    with migration_runner.connect_checked(engine) as connection:
        model_id = embedding_models.get_stored_model(embedding_models.resolve_model(connection)).id
        index_status = get_index_status(connection, model_id)
        if index_status.state != "on" or queries < 1:
            return index_status
        ticket_ids = connection.scalars(
            select(Embedding.ticket_id)
            .where(Embedding.model_id == model_id, Embedding.embedding.is_not(None))
            .order_by(func.hashtext(Embedding.ticket_id))
            .limit(queries)
        ).all()
        return replace(index_status, recall=_measure_recall(connection, ticket_ids), queries=len(ticket_ids))


def get_index_status(connection: Connection, model_id: int) -> IndexStatus:
    """Return the state and size of a model's index, without measuring recall."""
    if (is_ready := lsh.get_readiness(connection, model_id)) is not None:
        size = catalog.get_relation_size(connection, "lsh_hashes")
        if is_ready:
            return IndexStatus("on", size, method="lsh")
        return IndexStatus("building" if lsh.is_build_running(connection) else "broken", size, method="lsh")
    if not (indexes := list_hnsw_indexes(connection, model_id)):
        return IndexStatus("off", 0)
    size = sum(catalog.get_relation_size(connection, name) for name in indexes)
    if all(indexes.values()) and has_hnsw_index(connection, model_id):
        return IndexStatus("on", size, method="hnsw")
    is_building = catalog.is_index_build_running(connection, "embeddings")
    return IndexStatus("building" if is_building else "broken", size, method="hnsw")


def _measure_recall(connection: Connection, ticket_ids: Sequence[str]) -> float | None:
    expected_count = found_count = 0
    for ticket_id in ticket_ids:
        exact_cosines, indexed_cosines = (
            execute_sql(connection, _TOP_COSINES, {"id": ticket_id, "exact": exact}).scalars().all()
            for exact in (True, False)
        )
        expected_count += len(exact_cosines)
        # Compared by cosine, not by id, because any one of several equal vectors is correct.
        found_count += sum(cosine >= exact_cosines[-1] for cosine in indexed_cosines)
    return found_count / expected_count if expected_count else None
