"""The size and age of the embedding queue, for monitoring."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from ticketsearch.database.statements import execute_statement
from ticketsearch.models import EmbeddingModel, queue_view


class QueueStatistics(NamedTuple):
    model: str
    depth: int
    oldest_age_seconds: float
    set_aside: int


def get_queue_statistics(connection: Connection) -> list[QueueStatistics]:
    """Return the queue of each model, reading only queued rows. Raises DatabaseError."""
    queue = queue_view.c
    oldest_queued_at = func.min(queue.queued_at).filter(~queue.set_aside)
    statement = select(
        queue.model,
        func.count().filter(~queue.set_aside).label("depth"),
        func.coalesce(func.date_part("epoch", func.now() - oldest_queued_at), 0).label("oldest_age_seconds"),
        func.count().filter(queue.set_aside).label("set_aside"),
    ).group_by(queue.model)
    queues = {
        row["model"]: QueueStatistics(**row) for row in execute_statement(connection, statement).mappings()
    }
    model_names = execute_statement(connection, select(EmbeddingModel.name)).scalars()
    return [queues.get(name, QueueStatistics(name, 0, 0, 0)) for name in model_names]
