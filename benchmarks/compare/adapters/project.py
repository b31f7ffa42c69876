"""ticketsearch with its default settings. Each search has its own session and transaction."""

from typing import cast

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from benchmarks.common import measure_seconds
from benchmarks.compare.adapters.base import CLIENT_COUNT, TOP_K, Adapter, Query, serve_requests
from benchmarks.compare.collection import Vectors
from benchmarks.dataset import Record
from ticketsearch import Ticket, TicketRepository, connect, index
from ticketsearch.database.migration_runner import upgrade_schema
from ticketsearch.models.ticket import Status
from ticketsearch.repositories.search_options import Mode
from ticketsearch.worker import Worker


class TicketSearchAdapter(Adapter):
    engine: Engine | None = None

    def create_schema(self, url: str) -> None:
        upgrade_schema(self._connect(url))

    def load_collection(self, url: str, size: int) -> None:
        self.create_schema(url)
        for tickets, vectors in self.collection.iterate_batches(size):
            self.add_tickets(tickets, vectors)
        self._refresh_statistics()

    def build_index(self, url: str) -> None:
        index.enable(self._connect(url))

    def open_database(self, url: str, ef_search: int | None = None) -> None:
        self._connect(url)

    def search_tickets(self, mode: str, query: Query, exact: bool = False) -> list[str]:
        with Session(self.engine) as session, session.begin():
            hits = TicketRepository(session).search(
                query.text,
                TOP_K,
                mode=cast("Mode", mode),
                vector=query.vector,
                status=cast("Status | None", query.status) or "any",
                before=query.before,
                category=query.category,
                exact=exact,
            )
            return [hit.ticket.id for hit in hits]

    def compute_agreement(self, mode: str, queries: list[Record]) -> float:
        """Return the fraction of the hits of `exact=True` that the default search also returns."""
        pairs = [
            [set(self.search_tickets(mode, Query(**fields), exact)) for exact in (True, False)]
            for fields in queries
        ]
        overlap = sum(len(expected & actual) for expected, actual in pairs)
        return overlap / sum(len(expected) for expected, _ in pairs)

    def add_tickets(self, tickets: list[Record], vectors: Vectors | None) -> None:
        with Session(self.engine) as session, session.begin():
            TicketRepository(session).save_all([Ticket(**ticket) for ticket in tickets], vectors)

    def time_rolled_back_save(self, tickets: list[Record], vectors: list[list[float]]) -> float:
        """Return the seconds to save `tickets` in a transaction that is then rolled back."""
        with Session(self.engine) as session:
            save_all = TicketRepository(session).save_all
            return measure_seconds(lambda: save_all([Ticket(**ticket) for ticket in tickets], vectors))

    def finish_import(self) -> None:
        self._refresh_statistics()
        assert self.engine
        Worker(self.engine).drain()  # boilerplate that was learned late queues tickets again

    def _refresh_statistics(self) -> None:
        with Session(self.engine) as session, session.begin():
            TicketRepository(session).refresh_statistics()

    def _connect(self, url: str) -> Engine:
        if self.engine:
            self.engine.dispose()
        self.engine = connect(url, pool_size=CLIENT_COUNT)
        return self.engine


if __name__ == "__main__":
    serve_requests(TicketSearchAdapter)
