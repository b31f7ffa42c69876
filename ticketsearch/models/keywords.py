"""The keyword index and the collection statistics. Only triggers and SQL functions write them."""

from datetime import datetime
from typing import Any

from pgvector.sqlalchemy import SPARSEVEC
from sqlalchemy import BigInteger, Index, Integer, text
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import Base, FilterColumns, TicketKey


class TicketKeywords(FilterColumns, Base):
    """One ticket's term hashes and their BM25 weights."""

    __tablename__ = "keywords"
    __table_args__ = (
        Index("keywords_terms", "terms", postgresql_using="gin"),
        Index("keywords_with_fix", "status", postgresql_where=text("fix_stems IS NOT NULL")),
    )

    ticket_id: Mapped[TicketKey]
    weights: Mapped[Any] = mapped_column(SPARSEVEC())
    terms: Mapped[list[int]] = mapped_column(ARRAY(Integer))
    is_hungarian: Mapped[bool | None]
    problem_digest: Mapped[bytes | None]
    fix_stems: Mapped[list[int] | None] = mapped_column(ARRAY(Integer))
    fix_reference: Mapped[str | None]


class TermStatistic(Base):
    """The document frequency of one term hash."""

    __tablename__ = "term_statistics"

    term: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    ticket_count: Mapped[int]
    high_weight_count: Mapped[int]


class Spelling(Base):
    """The most frequent accents of one word prefix, by its hash."""

    __tablename__ = "spellings"

    prefix: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    accents: Mapped[str]


class CollectionStatistics(Base):
    """A single row: the ticket count at the last statistics refresh."""

    __tablename__ = "collection"

    singleton: Mapped[bool] = mapped_column(primary_key=True)
    ticket_count: Mapped[int] = mapped_column(BigInteger)
    counted_at: Mapped[datetime | None]
    change_count: Mapped[int] = mapped_column(BigInteger)
    boilerplate_checksum: Mapped[int] = mapped_column(BigInteger)
    reindex_after: Mapped[str | None]
    sample_checksum: Mapped[int | None] = mapped_column(BigInteger)
    unlearned_count: Mapped[int] = mapped_column(BigInteger, server_default="0")
