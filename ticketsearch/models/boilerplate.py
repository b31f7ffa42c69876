"""The text that searches leave out."""

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from ticketsearch.models.base import Base


class LearnedBoilerplate(Base):
    """The hash of one segment that the collection shows to be boilerplate."""

    __tablename__ = "boilerplate"

    hash: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    kind: Mapped[str] = mapped_column(primary_key=True)


class BoilerplatePattern(Base):
    """A DBA's regular expression for boilerplate."""

    __tablename__ = "boilerplate_patterns"

    pattern: Mapped[str] = mapped_column(primary_key=True)
