"""The embedding queue: the rows of `embeddings` that have a `queued_at`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import Embedding, EmbeddingModel, queue_view
from ticketsearch.repositories.embedding_models import Model
lazy from ticketsearch.vectors import Vectors

_IS_QUEUED = Embedding.queued_at.is_not(None)


class QueueItem(NamedTuple):
    """A leased ticket. `content` is the text to embed, and `attempt` starts at 1."""

    ticket_id: str
    digest: bytes
    attempt: int
    content: str


class QueueRepository:
    """The queue, on an autocommit connection, so that no lock is held while a model runs."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def claim_items(
        self, model: Model, batch_size: int, lease: timedelta, max_attempts: int
    ) -> list[QueueItem]:
        """Lease up to batch_size due items. One that has had max_attempts is set aside instead."""
        statement = select(functions.claim_queue_items(model.id, batch_size, lease, max_attempts))
        return [QueueItem(**row) for row in execute_statement(self.connection, statement).mappings()]

    def store_vectors(self, model: Model, items: Sequence[QueueItem], vectors: Vectors) -> bool:
        """Store one row of vectors for each of items. Return False if a locked row was skipped."""
        ids, digests = [item.ticket_id for item in items], [item.digest for item in items]
        storing = select(functions.store_vectors(model.name, ids, vectors, digests))
        if execute_statement(self.connection, storing).scalar() in (None, len(items)):
            return True
        skipped = (
            select(Embedding.ticket_id)
            .join(EmbeddingModel, EmbeddingModel.id == Embedding.model_id)
            .where(EmbeddingModel.name == model.name, functions.match_any(Embedding.ticket_id, ids))
            .where(Embedding.digest.in_(digests), _IS_QUEUED)
        )
        return execute_statement(self.connection, skipped).first() is None

    def release_item(
        self, model: Model, item: QueueItem, retry_delay: timedelta | None, error_message: str | None
    ) -> None:
        """End a lease. No retry_delay sets the item aside; no error_message does not count the attempt."""
        release = functions.call_function(
            "release_queue_item", model.id, item.ticket_id, item.digest, retry_delay, error_message
        )
        execute_statement(self.connection, select(release))

    def has_unfinished_items(self, model: Model, queued_by: datetime) -> bool:
        """Return whether an item queued at or before queued_by is due or leased, and has not failed."""
        statement = select(Embedding.ticket_id).where(
            Embedding.model_id == model.id,
            _IS_QUEUED,
            Embedding.due_at.is_not(None),
            Embedding.error.is_(None),
            Embedding.queued_at <= queued_by,
        )
        return execute_statement(self.connection, statement.limit(1)).first() is not None

    def count_items(self, model: Model, only_failed: bool = False) -> int:
        """Return the number of model's queued items. With only_failed, those that await a retry."""
        statement = select(func.count()).where(Embedding.model_id == model.id, _IS_QUEUED)
        if only_failed:
            statement = statement.where(Embedding.error.is_not(None), Embedding.due_at.is_not(None))
        return execute_statement(self.connection, statement).scalar_one()

    def retry_failed_items(self) -> int:
        """Make every failed or set-aside item due now, and return the number of their tickets."""
        failed = select(queue_view.c.ticket_id).where(queue_view.c.error.is_not(None)).distinct()
        reset = (
            update(Embedding)
            .where(_IS_QUEUED, Embedding.error.is_not(None))
            .values(due_at=func.now(), attempts=None, error=None)
        )
        # One ticket in each transaction, so that this cannot deadlock with a writer.
        return sum(
            execute_statement(self.connection, reset.where(Embedding.ticket_id == ticket_id)).rowcount > 0
            for ticket_id in execute_statement(self.connection, failed).scalars().all()
        )

    def get_server_time(self) -> datetime:
        """Return the time on the clock that `queued_at` comes from."""
        return execute_statement(self.connection, select(func.now())).scalar_one()

    def reindex_page(self) -> bool:
        """Apply changed boilerplate to the next page of tickets. Return whether more remain."""
        return bool(
            execute_statement(self.connection, select(functions.call_function("reindex_page"))).scalar()
        )

    def reindex_all(self) -> None:
        """`reindex_page` until it is done, or until another process or a locked ticket stops it."""
        while self.reindex_page():
            pass

    def refresh_statistics(self) -> None:
        """Refresh the ranking statistics if they are stale."""
        execute_statement(self.connection, select(functions.refresh_statistics()))
