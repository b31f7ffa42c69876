"""The declarative base and shared columns. Migrations create the tables; a test compares the two."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import DateTime, Double, ForeignKey, MetaData, Text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

SCHEMA = "ticketsearch"
# The name prefix of the indexes that `ticketsearch index` manages, and that Alembic ignores.
OPTIONAL_INDEX_PREFIX = "optional_"

TicketKey = Annotated[
    str,
    mapped_column(
        Text(collation="C"), ForeignKey(f"{SCHEMA}.tickets.id", ondelete="CASCADE"), primary_key=True
    ),
]


class Base(DeclarativeBase):
    metadata = MetaData(schema=SCHEMA)
    type_annotation_map = {  # noqa: RUF012
        str: Text,
        float: Double,
        datetime: DateTime(timezone=True),
        dict[str, Any]: JSONB,
    }


class FilterColumns:
    """Copies of the ticket's filter columns, maintained by a trigger so that a scan needs no join."""

    status: Mapped[str]
    category: Mapped[str | None]
    created_at: Mapped[datetime | None]
