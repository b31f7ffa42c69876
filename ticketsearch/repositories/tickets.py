"""The ticket repository: saving, reading, deleting and searching in the caller's transaction."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any, Unpack

from sqlalchemy import Connection, Select, bindparam, delete, func, select
from sqlalchemy.orm import Session
lazy from numpy.typing import ArrayLike

from ticketsearch.database import functions, migration_runner
from ticketsearch.database.statements import execute_statement, translate_errors
from ticketsearch.errors import InputError
from ticketsearch.models import Hit, Ticket
from ticketsearch.models.ticket import parse_utc_time, sanitize_text
from ticketsearch.repositories import boilerplate, classification, embedding_models, saving, session_sync
from ticketsearch.repositories.search_options import SearchOptions, parse_statuses, validate_query
from ticketsearch.repositories.statistics import refresh_after_delete
lazy from ticketsearch.database.search_functions import HitSelect
lazy from ticketsearch.encoders import Encoder
lazy from ticketsearch.repositories import query_encoding, searching
lazy from ticketsearch.vectors import Vectors

PAGE_SIZE = 500


def get_connection(session: Session) -> Connection:
    """Flush session, check the schema revision, and return the connection of its transaction."""
    with translate_errors():
        if session.autoflush and not session_sync.is_flushing(session):
            session.flush()
        connection = session.connection(bind_arguments={"mapper": Ticket})
    migration_runner.check_revision(connection)
    return connection


class TicketRepository:
    """Tickets in the transaction of session, which the repository never commits.

    Every method can raise SchemaError and DatabaseError. After any other TicketSearchError the
    transaction is still usable. Returned tickets belong to no session until they are added
    to one, directly or through a relationship.

    Args:
        session: A session whose engine uses psycopg 3.
        model: The name of a registered model to use instead of the active one.
    """

    def __init__(self, session: Session, model: str | None = None) -> None:
        self.session = session
        self.model = model

    def save(self, ticket: Ticket, vector: ArrayLike | None = None, *, defer: bool = False) -> saving.Saved:
        """Insert ticket, or replace the one with its id. If the model fails, it is stored and queued.

        Args:
            vector: The ticket's vector. Without one, new text is embedded now.
            defer: Leave the embedding to the worker.

        Raises:
            InputError: The ticket or the vector is invalid.
            ModelError: The vector belongs to a model other than the database's.
        """
        vectors: Any = None if vector is None else [vector]
        return self.save_all([ticket], vectors, defer=defer)

    def save_all(
        self, tickets: Iterable[Ticket], vectors: ArrayLike | None = None, *, defer: bool = False
    ) -> saving.Saved:
        """`save` for any number of tickets, with one row of vectors each. It writes all or none."""
        tickets = list(tickets)
        connection = self._get_connection()
        rows = [saving.validate_ticket(ticket) for ticket in tickets]
        saved = saving.save_tickets(connection, rows, vectors, self.model, defer)
        session_sync.record_saved_tickets(self.session, zip(tickets, rows, strict=True))
        return saved

    def get(self, id: str) -> Ticket | None:
        """Return the ticket with this id, or None."""
        return next(iter(self.get_many([id]).values()), None)

    def get_many(self, ids: Iterable[str]) -> dict[str, Ticket]:
        """Return the tickets with these ids, by id. Unknown ids are omitted."""
        statement = select(Ticket).where(functions.match_any(Ticket.id, _validate_ids(ids)))
        return {ticket.id: ticket for ticket in self._fetch_tickets(statement)}

    def all(self) -> Iterator[Ticket]:
        """Yield every ticket in id order, fetching PAGE_SIZE at a time."""
        statement = select(Ticket).order_by(Ticket.id).limit(PAGE_SIZE)
        last_id = ""
        while page := self._fetch_tickets(statement.where(Ticket.id > last_id)):
            last_id = page[-1].id
            yield from page

    def count(self) -> int:
        """Return the number of tickets of any status."""
        return execute_statement(
            self._get_connection(), select(func.count()).select_from(Ticket)
        ).scalar_one()

    def ids_before(self, before: date | str) -> list[str]:
        """Return the ids of the tickets with `created_at < before`, which excludes undated ones."""
        statement = select(Ticket.id).where(Ticket.created_at < parse_utc_time("before", before))
        return list(execute_statement(self._get_connection(), statement).scalars())

    def delete(self, id: str) -> bool:
        """Delete a ticket with its vectors, keywords and labels. Return whether it existed."""
        return self.delete_all([id]) == 1

    def delete_all(self, ids: Iterable[str]) -> int:
        """`delete` for any number of ids. Return the number of tickets that existed."""
        if not (ids := sorted(_validate_ids(ids))):
            return 0
        connection = self._get_connection()
        # The trigger deletes these queries too, but from a Citus shard it cannot reach other nodes.
        delete_queries = functions.call_function("delete_labels_of", functions.bind_text_array(ids))
        execute_statement(
            connection, select(delete_queries).where(func.to_regclass("pg_dist_node").is_not(None))
        )
        # One row at a time in id order, like a save, so that the two cannot deadlock.
        statement = delete(Ticket).where(Ticket.id == bindparam("ticket_id"))
        result = execute_statement(connection, statement, [{"ticket_id": ticket_id} for ticket_id in ids])
        refresh_after_delete(connection, result.rowcount)
        session_sync.record_deleted_tickets(self.session, ids)
        return result.rowcount

    def search(
        self,
        text_or_vector: str | ArrayLike,
        k: int = 10,
        *,
        vector: ArrayLike | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """Return the k best matches, best first.

        Args:
            text_or_vector: The query.
            vector: The vector of a text query, so that no model runs.
            options: See SearchOptions. By default only solved tickets match.

        Raises:
            InputError: The query or an option is invalid.
            ModelError: The query cannot be embedded, or its vector belongs to another model.
        """
        text, vector = _split_query(text_or_vector, vector)
        return searching.search_tickets(self._get_connection(), self.model, text, vector, k, options)

    def search_many(
        self, texts: Iterable[str], k: int = 10, **options: Unpack[SearchOptions]
    ) -> list[list[Hit]]:
        """Return the hits of `search` for each of texts, which are embedded as one batch."""
        return searching.search_many_texts(self._get_connection(), self.model, texts, k, options)

    def select_hits(
        self,
        text_or_vector: str | ArrayLike,
        k: int = 10,
        *,
        vector: ArrayLike | None = None,
        **options: Unpack[SearchOptions],
    ) -> HitSelect:
        """Return `search` as a SELECT with the columns of `ticketsearch.hit`, to execute or to join.

        A text is embedded now. The arguments and errors are those of `search`, except `rerank`.
        """
        text, vector = _split_query(text_or_vector, vector)
        return searching.build_search_select(self._get_connection(), self.model, text, vector, k, options)

    def similar(self, id: str, k: int = 10, **options: Unpack[SearchOptions]) -> list[Hit]:
        """`search` with a stored ticket as the query. Runs no model; raises InputError if id is unknown."""
        [ticket_id] = _validate_ids([id])
        return searching.find_similar_tickets(self._get_connection(), self.model, ticket_id, k, options)

    def classify(
        self, text: str, k: int = 20, *, vector: ArrayLike | None = None, **options: Unpack[SearchOptions]
    ) -> list[classification.Suggestion]:
        """Return categories for text, best first, by a vote of `search`'s hits of any status."""
        options["status"] = options.get("status") or "any"
        return classification.suggest_categories(self.search(text, k, vector=vector, **options))

    def find_open_matches(
        self,
        text: str,
        hits: Sequence[Hit],
        k: int = 3,
        *,
        vector: ArrayLike | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """Return at most k open tickets that match text strongly, if `search` found no strong hit.

        hits is the result of `search` for text, vector and options, whose errors this shares. The result
        is empty if that search included open tickets or had an offset.
        """
        included_open = not {"open", "any"}.isdisjoint(parse_statuses(options.get("status")))
        if included_open or options.get("offset") or any(hit.strong for hit in hits):
            return []
        options["status"], options["rerank"] = "open", False
        return [hit for hit in self.search(text, k, vector=vector, **options) if hit.strong]

    def matching_words(self, query: str, passages: Sequence[str]) -> list[list[str]]:
        """Return, for each of passages, its words that keyword search matches with query."""
        matches = functions.find_matching_words(sanitize_text(query), list(map(sanitize_text, passages)))
        words: list[list[str]] = [[] for _ in passages]
        for match in execute_statement(self._get_connection(), select(matches)):
            words[match.passage_index - 1].append(match.word)
        return words

    def extract_problems(self, tickets: Iterable[Ticket]) -> list[boilerplate.Problem]:
        """Return the title and description of each of tickets as they are searched, without boilerplate."""
        return boilerplate.extract_problems(self._get_connection(), tickets)

    def prepare_query(self, text: str) -> str:
        """Return the part of the query text that is searched for. Raises InputError if text is blank."""
        prepared = functions.call_function("prepare_query", validate_query(text))
        return str(execute_statement(self._get_connection(), select(prepared)).scalar_one())

    def embed(self, text: str) -> Vectors:
        """Return the vector that `search` uses for the query text. Raises InputError and ModelError."""
        model = self.current_model()
        return query_encoding.embed_queries(self._get_connection(), model, [validate_query(text)]).ravel()

    def current_model(self) -> embedding_models.Model | embedding_models.PendingModel:
        """Return the model that this repository saves and searches with."""
        return embedding_models.resolve_model(self._get_connection(), self.model)

    def encoder(self) -> Encoder:
        """Load and return the encoder of `current_model`. Raises ModelError."""
        return embedding_models.run_in_thread(self._get_connection(), self.current_model().load_encoder)

    def refresh_statistics(self, force: bool = False) -> bool:
        """Refresh the ranking statistics if they are stale or force is set. Return whether it did."""
        statement = select(functions.refresh_statistics(force))
        return bool(execute_statement(self._get_connection(), statement).scalar())

    def _get_connection(self) -> Connection:
        return get_connection(self.session)

    def _fetch_tickets(self, statement: Select[Ticket]) -> list[Ticket]:
        return [
            Ticket.from_row(row) for row in execute_statement(self._get_connection(), statement).mappings()
        ]


def _split_query(
    text_or_vector: str | ArrayLike, vector: ArrayLike | None
) -> tuple[str | None, ArrayLike | None]:
    if isinstance(text_or_vector, str):
        return text_or_vector, vector
    if vector is not None or text_or_vector is None:
        raise InputError("Search for a text, a vector, or a text with its `vector`.")
    return None, text_or_vector


def _validate_ids(ids: Iterable[str]) -> list[str]:
    ids = [ids] if isinstance(ids, str) else list(ids)
    for ticket_id in ids:
        if not isinstance(ticket_id, str):
            raise InputError(f"A ticket id must be text; got {ticket_id!r:.60}.")
    return list(map(sanitize_text, ids))
