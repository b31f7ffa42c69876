"""Queries that SQL clients submit for embedding. Only SQL functions can read and write the rows."""

from datetime import datetime
from uuid import UUID

from pgvector.sqlalchemy import VECTOR
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import Base


class EmbeddingRequest(Base):
    """One call of `ticketsearch.request_embedding()`. `query` is NULL once a worker has taken it."""

    __tablename__ = "embedding_requests"

    id: Mapped[UUID] = mapped_column(primary_key=True)
    requester: Mapped[str]
    digest: Mapped[bytes]
    requested_at: Mapped[datetime]
    query: Mapped[str | None]
    model_name: Mapped[str | None]
    embedding: Mapped[list[float] | None] = mapped_column(VECTOR())
    error: Mapped[str | None]
