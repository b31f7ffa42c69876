"""Settings that are stored in the database."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import Base


class RankingSettings(Base):
    """A single row: the weights of hybrid search, and the ef_search of HNSW."""

    __tablename__ = "ranking"

    singleton: Mapped[bool] = mapped_column(primary_key=True)
    keyword_weight: Mapped[float]
    age_weight: Mapped[float]
    ef_search: Mapped[int | None]


class ImportMapping(Base):
    """Import options, reused for files that have the same `headers`."""

    __tablename__ = "import_mappings"

    headers: Mapped[str] = mapped_column(primary_key=True)
    options: Mapped[dict[str, Any]]
