"""Queries and their relevance labels."""

from datetime import datetime

from pgvector import SparseVector
from pgvector.sqlalchemy import SPARSEVEC, VECTOR
from sqlalchemy import Computed, ForeignKey, Index, Integer, SmallInteger, Text, false, func
from sqlalchemy.dialects.postgresql import ARRAY, BIT
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import Base, TicketKey


class StoredQuery(Base):
    """A query that has labels. `ticket_id` is the ticket that it was taken from, if any."""

    __tablename__ = "queries"
    __table_args__ = (
        Index("queries_ticket", "ticket_id"),
        Index("queries_text_hash", "text_hash"),
        Index("queries_terms", "terms", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
    )

    id: Mapped[str] = mapped_column(Text(collation="C"), primary_key=True)
    text: Mapped[str]
    created_at: Mapped[datetime | None]
    ticket_id: Mapped[str | None] = mapped_column(Text(collation="C"))
    stored_at: Mapped[datetime] = mapped_column(server_default=func.now())
    text_hash: Mapped[str | None] = mapped_column(Text(collation="C"))
    terms: Mapped[list[int] | None] = mapped_column(ARRAY(Integer))
    weights: Mapped[SparseVector | None] = mapped_column(SPARSEVEC())


class QueryEmbedding(Base):
    """One stored query's unit vector under one model."""

    __tablename__ = "query_embeddings"
    __table_args__ = (
        Index("query_embeddings_signatures", "model_id", postgresql_include=["query_id", "signature"]),
    )

    query_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey(StoredQuery.id, ondelete="CASCADE"), primary_key=True
    )
    model_id: Mapped[int] = mapped_column(primary_key=True)
    embedding: Mapped[list[float]] = mapped_column(VECTOR())
    signature: Mapped[str] = mapped_column(
        BIT(varying=True), Computed("binary_quantize(embedding)", persisted=True)
    )


class StoredLabel(Base):
    """One judge's vote on a ticket for a query. A NULL `relevance` is pending judgement."""

    __tablename__ = "labels"
    __table_args__ = (Index("labels_query", "query_id"),)

    ticket_id: Mapped[TicketKey]
    query_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey(StoredQuery.id, ondelete="CASCADE"), primary_key=True
    )
    relevance: Mapped[int | None] = mapped_column(SmallInteger)
    judge: Mapped[str] = mapped_column(primary_key=True, server_default="")
    judged_at: Mapped[datetime | None]
    pooled: Mapped[bool] = mapped_column(server_default=false())
    leased_by: Mapped[str | None]
    leased_until: Mapped[datetime | None]
