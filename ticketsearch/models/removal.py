"""The record of a deleted ticket, or of text that was removed from a ticket."""

from datetime import datetime

from sqlalchemy import ARRAY, Integer, Text
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import Base


class Removal(Base):
    """What imports must not bring back. `created_at` is that of the deleted ticket."""

    __tablename__ = "removals"

    ticket_id: Mapped[str] = mapped_column(Text(collation="C"), primary_key=True)
    deleted_at: Mapped[datetime | None]
    created_at: Mapped[datetime | None]
    phrase_checksums: Mapped[list[int]] = mapped_column(ARRAY(Integer))
