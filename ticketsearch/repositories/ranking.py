"""The ranking settings that every search of a database uses."""

from dataclasses import asdict, dataclass

from sqlalchemy import literal_column, select, update
from sqlalchemy.orm import Session

from ticketsearch.database.statements import execute_statement
from ticketsearch.models import RankingSettings
from ticketsearch.repositories.tickets import get_connection


@dataclass(frozen=True)
class Weights:
    """The weights of the keyword match and of a ticket's age in a hybrid score."""

    keyword_weight: float
    age_weight: float

    def __str__(self) -> str:
        return f"keywords {self.keyword_weight:g}, age {self.age_weight:g}"


class RankingRepository:
    """Reads and writes the stored weights in the session's transaction. Never commits."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def get_weights(self) -> Weights:
        """Return the stored weights."""
        statement = select(RankingSettings.keyword_weight, RankingSettings.age_weight)
        return Weights(**execute_statement(get_connection(self.session), statement).one()._mapping)

    def set_weights(self, weights: Weights) -> None:
        """Store weights.

        Raises:
            DatabaseError: A weight is outside 0 to 100, or the role may not update the table.
        """
        execute_statement(get_connection(self.session), update(RankingSettings).values(asdict(weights)))

    def reset_weights(self) -> None:
        """Restore the column defaults of both weights."""
        default = literal_column("DEFAULT", RankingSettings.keyword_weight.type)
        statement = update(RankingSettings).values(keyword_weight=default, age_weight=default)
        execute_statement(get_connection(self.session), statement)
