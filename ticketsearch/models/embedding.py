"""Embedding models, the vector of each ticket under each model, and the queue."""

from datetime import datetime

from pgvector.sqlalchemy import BIT, VECTOR
from sqlalchemy import (
    Boolean,
    DateTime,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    SmallInteger,
    Text,
    column,
    table,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import SCHEMA, Base, FilterColumns, TicketKey


class EmbeddingModel(Base):
    """A registered model and its calibration. Searches use the one that is `active`."""

    __tablename__ = "models"
    __table_args__ = (Index("models_one_active", "active", unique=True, postgresql_where=text("active")),)

    id: Mapped[int] = mapped_column(Identity(), primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    dimensions: Mapped[int | None]
    active: Mapped[bool]
    sample_size: Mapped[int]
    cosine_stddev: Mapped[float]
    mean_cosine: Mapped[float | None]
    centroid: Mapped[list[float] | None] = mapped_column(VECTOR())
    language_axis: Mapped[list[float] | None] = mapped_column(VECTOR())
    language_midpoint: Mapped[float | None]
    revision: Mapped[str | None]
    endpoint: Mapped[str | None]
    probe: Mapped[bytes | None]
    lsh_center: Mapped[list[float] | None] = mapped_column(VECTOR())
    is_lsh_ready: Mapped[bool]


class Embedding(FilterColumns, Base):
    """One ticket's unit vector under one model. While `embedding` is NULL, the row is a queue item."""

    __tablename__ = "embeddings"
    __table_args__ = (
        Index(
            "embeddings_waiting",
            "model_id",
            text("(status = 'solved') DESC"),
            text("created_at DESC NULLS LAST"),
            postgresql_where=text("queued_at IS NOT NULL"),
        ),
    )

    ticket_id: Mapped[TicketKey]
    model_id: Mapped[int] = mapped_column(primary_key=True)
    embedding: Mapped[list[float] | None] = mapped_column(VECTOR())
    digest: Mapped[bytes]
    queued_at: Mapped[datetime | None]
    due_at: Mapped[datetime | None]
    attempts: Mapped[int | None] = mapped_column(SmallInteger)
    error: Mapped[str | None]
    is_supplied: Mapped[bool | None]


class LshHash(FilterColumns, Base):
    """The sign bits of one row of `Embedding`, while its model has the LSH index."""

    __tablename__ = "lsh_hashes"
    __table_args__ = (
        ForeignKeyConstraint(
            ["ticket_id", "model_id"], [Embedding.ticket_id, Embedding.model_id], ondelete="CASCADE"
        ),
    )

    ticket_id: Mapped[str] = mapped_column(Text(collation="C"), primary_key=True)
    model_id: Mapped[int] = mapped_column(primary_key=True)
    hash: Mapped[str] = mapped_column(BIT(varying=True))


# Outside Base.metadata, where Alembic would take the view for a missing table.
queue_view = table(
    "queue",
    column("ticket_id", Text),
    column("model", Text),
    column("queued_at", DateTime(timezone=True)),
    column("due_at", DateTime(timezone=True)),
    column("attempts", Integer),
    column("error", Text),
    column("set_aside", Boolean),
    schema=SCHEMA,
)
