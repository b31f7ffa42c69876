"""Stored queries and their relevance labels."""

import hashlib
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, Self, Unpack

from sqlalchemy import CursorResult, Executable, delete, func, literal, select, update
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.orm import Session
lazy from numpy.typing import ArrayLike

from ticketsearch.database.functions import call_function, match_any, unnest_texts
from ticketsearch.database.statements import execute_statement
from ticketsearch.errors import InputError
from ticketsearch.models import StoredLabel, StoredQuery
from ticketsearch.models.hit import Hit
from ticketsearch.models.ticket import MAX_NAME_LENGTH, Ticket, parse_utc_time, sanitize_text
from ticketsearch.repositories import query_vectors
from ticketsearch.repositories.embedding_models import Model
from ticketsearch.repositories.search_options import SearchOptions, validate_names, validate_query
from ticketsearch.repositories.tickets import TicketRepository, get_connection
lazy from ticketsearch.vectors import Vectors

MAX_RELEVANCE = 100
# A query's tickets are ordered by a hash, which hides their ranks from the judge.
PENDING_ORDER = (StoredLabel.query_id, func.md5(StoredLabel.query_id + StoredLabel.ticket_id))

_HASH_PREFIX = "q-"
_HASH_PATTERN = "^q-[0-9a-f]{16}$"
_SELECT_QUERIES = select(StoredQuery.id, StoredQuery.text, StoredQuery.created_at, StoredQuery.ticket_id)

type Qrels = Mapping[str, Mapping[str, int]]  # relevance by query id and ticket id


@dataclass(frozen=True)
class Query:
    """A search text that can be labelled.

    Attributes:
        id: The key that labels refer to.
        text: The search text.
        created_at: If set, the query retrieves only tickets created before this time.
        ticket_id: The ticket that the text comes from, which the query never retrieves.
    """

    id: str
    text: str
    created_at: datetime | None = None
    ticket_id: str | None = None

    @classmethod
    def of(cls, text: str) -> Self:
        """Return a query whose id is a hash of text that ignores case, spacing and final punctuation.

        Raises:
            InputError: text is empty or too long.
        """
        text = validate_query(text)
        return cls(_HASH_PREFIX + hashlib.sha256(_normalize_text(text).encode()).hexdigest()[:16], text)

    def search(
        self,
        tickets: TicketRepository,
        k: int,
        vector: ArrayLike | None = None,
        **options: Unpack[SearchOptions],
    ) -> list[Hit]:
        """Call `tickets.search` as of this query's time: without its ticket, its labels or later ones."""
        upper_bounds = [
            parse_utc_time("before", time)
            for time in (self.created_at, options.get("before"))
            if time is not None
        ]
        options["before"] = min(upper_bounds, default=None)
        options["query_id"] = self.id
        if self.ticket_id is not None:
            options["exclude"] = [self.ticket_id, *(validate_names("exclude", options.get("exclude")) or ())]
        return tickets.search(self.text, k, vector=vector, **options)


@dataclass(frozen=True)
class Label:
    """One judge's vote on a ticket for a query. relevance is None while the pair is pending."""

    query_id: str
    ticket_id: str
    relevance: int | None
    judge: str | None
    judged_at: datetime | None


class LabelRepository:
    """Reads and writes queries and labels in the session's transaction. Never commits."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def add_queries(self, queries: Iterable[Query]) -> None:
        """Store the queries whose ids are new. A worker deletes those that get no label within an hour.

        Raises:
            InputError: A query is invalid, or its id is stored with a different text.
        """
        queries = [self._resolve_query(query) for query in queries]
        is_given = match_any(StoredQuery.id, [query.id for query in queries])
        texts = {row.id: row.text for row in self._execute(_SELECT_QUERIES.where(is_given))}
        new_rows = {query.id: asdict(query) for query in queries if query.id not in texts}
        for query in queries:
            if _normalize_text(texts.setdefault(query.id, query.text)) != _normalize_text(query.text):
                raise InputError(f"Query id {query.id!r:.80} already has a different text; use a new id.")
        if new_rows:
            rows = [new_rows[query_id] for query_id in sorted(new_rows)]
            self._execute(insert(StoredQuery).on_conflict_do_nothing(), rows)

    def queries(self) -> list[Query]:
        """Return every stored query, ordered by id."""
        return [Query(**row._mapping) for row in self._execute(_SELECT_QUERIES.order_by(StoredQuery.id))]

    def query(self, id: str) -> Query | None:
        """Return the stored query with this id, or None."""
        row = self._execute(_SELECT_QUERIES.where(StoredQuery.id == self._resolve_id(id))).one_or_none()
        return row and Query(**row._mapping)

    def pool(self, queries: Iterable[Query], k: int, **options: Unpack[SearchOptions]) -> int:
        """List each query's top k hits for labelling, and return the number of newly pending pairs.

        options are passed to `TicketRepository.search`. A query without hits is not stored.
        """
        tickets = TicketRepository(self.session)
        added_count = 0
        for query in [self._resolve_query(query) for query in queries]:
            if not (ticket_ids := [hit.ticket.id for hit in query.search(tickets, k, **options)]):
                continue
            self._store_query(query)
            for ticket_id in ticket_ids:
                mark = update(StoredLabel).filter_by(query_id=query.id, ticket_id=ticket_id)
                if not self._execute(mark.values(pooled=True)).rowcount:
                    added_count += self._insert_pending(query.id, ticket_id)
        return added_count

    def judge(
        self, query: Query, ticket_id: str, relevance: int, judge: str, *, vector: ArrayLike | None = None
    ) -> None:
        """Store the vote of judge, replacing their earlier one. Similar searches use it at once.

        Args:
            query: The query, which is stored and embedded if it is new.
            ticket_id: The judged ticket.
            relevance: 0 if the ticket does not help, 1 to 100 if it does.
            judge: The name of the judge.
            vector: The query's vector, so that no model runs.

        Raises:
            InputError: An argument is invalid, or the ticket does not exist.
        """
        if not isinstance(relevance, int) or not 0 <= relevance <= MAX_RELEVANCE:
            raise InputError(
                f"relevance must be an integer between 0 and {MAX_RELEVANCE}; got {relevance!r:.60}."
            )
        query, judge = self._resolve_query(query), _validate_name("judge", judge)
        if (ticket := TicketRepository(self.session).get(ticket_id)) is None:
            raise InputError(f"There is no ticket {ticket_id!r:.80}.")
        connection = get_connection(self.session)
        self._store_query(query, query_vectors.resolve_query_vector(connection, query.id, query.text, vector))
        pair = {"query_id": query.id, "ticket_id": ticket.id}
        is_pooled = self._execute(select(func.bool_or(StoredLabel.pooled)).filter_by(**pair)).scalar()
        vote = {"relevance": int(relevance), "judged_at": datetime.now(UTC), "pooled": bool(is_pooled)}
        statement = _build_label_insert(**pair, **vote, judge=judge)
        self._execute(statement.on_conflict_do_update(index_elements=[*pair, "judge"], set_=vote))
        self._execute(delete(StoredLabel).filter_by(**pair, relevance=None))

    def forget(self, query_id: str, ticket_id: str, judge: str | None = None) -> None:
        """Withdraw the vote of judge; a pooled pair without votes is pending again.

        Without judge, delete every label of the pair. A query is deleted with its last label.
        """
        pair = {"query_id": self._resolve_id(query_id), "ticket_id": sanitize_text(ticket_id)}
        statement = delete(StoredLabel).filter_by(**pair)
        if judge is not None:
            judge = _validate_name("judge", judge)
            statement = statement.filter_by(judge=judge)
            # The lock orders concurrent withdrawals, so that the last one sees that it is the last.
            locked = select(StoredLabel.judge, StoredLabel.pooled).filter_by(**pair).with_for_update()
            if [tuple(row) for row in self._execute(locked.order_by(StoredLabel.judge))] == [(judge, True)]:
                self._insert_pending(**pair)
        self._execute(statement)
        self._execute(select(call_function("delete_unlabelled_query", pair["query_id"])))

    def query_ids_before(self, before: date | str) -> list[str]:
        """Return the ids of the queries that were stored, and last judged, before this time."""
        cutoff = parse_utc_time("before", before)
        statement = select(StoredQuery.id).where(StoredQuery.stored_at < cutoff)
        recent = select(StoredLabel.query_id).where(StoredLabel.judged_at >= cutoff)
        return sorted(self._execute(statement.except_(recent)).scalars())

    def delete_queries(self, ids: Iterable[str]) -> int:
        """Delete these queries with their text, vectors and labels. Return the number that existed."""
        ids = [self._resolve_id(query_id) for query_id in ([ids] if isinstance(ids, str) else ids)]
        deleted_count = self._execute(delete(StoredQuery).where(match_any(StoredQuery.id, ids))).rowcount
        # On Citus nothing cascades.
        self._execute(delete(StoredLabel).where(match_any(StoredLabel.query_id, ids)))
        self._execute(select(call_function("delete_unlabelled_query", unnest_texts(id=ids).c.id)))
        return deleted_count

    def waiting(self, limit: int | None = None, offset: int = 0) -> list[tuple[Query, Ticket]]:
        """Return the pending pairs, including those leased to a labeller."""
        statement = (
            _SELECT_QUERIES.add_columns(StoredLabel.ticket_id.label("pending_id"))
            .join_from(StoredLabel, StoredQuery)
            .where(StoredLabel.relevance.is_(None))
            .order_by(*PENDING_ORDER)
            .limit(limit)
            .offset(offset)
        )
        rows = self._execute(statement).all()
        tickets = TicketRepository(self.session).get_many(row.pending_id for row in rows)
        return [
            (Query(row.id, row.text, row.created_at, row.ticket_id), tickets[row.pending_id])
            for row in rows
            if row.pending_id in tickets
        ]

    def progress(self) -> tuple[int, int]:
        """Return the number of judged pairs of a query and a ticket, and the number of all pairs."""
        pairs = (
            select(func.max(StoredLabel.relevance).label("relevance"))
            .group_by(StoredLabel.ticket_id, StoredLabel.query_id)
            .subquery()
        )
        statement = select(func.count(pairs.c.relevance).label("judged"), func.count().label("total"))
        counts = self._execute(statement).one()
        return counts.judged, counts.total

    def labels(self, query_id: str | None = None) -> list[Label]:
        """Return each judge's labels of query_id, or of every query, and the pending ones; oldest first."""
        statement = select(
            StoredLabel.query_id,
            StoredLabel.ticket_id,
            StoredLabel.relevance,
            func.nullif(StoredLabel.judge, "").label("judge"),
            StoredLabel.judged_at,
        ).order_by(StoredLabel.query_id, StoredLabel.ticket_id, StoredLabel.judged_at.nulls_first())
        if query_id is not None:
            statement = statement.where(StoredLabel.query_id == self._resolve_id(query_id))
        return [Label(**row._mapping) for row in self._execute(statement)]

    def qrels(self, query_id: str | None = None) -> dict[str, dict[str, int]]:
        """Return relevance by query id and ticket id: that of the majority's latest vote.

        A tie goes to the latest vote. query_id limits the result to one query.
        """
        qrels: dict[str, dict[str, int]] = {}
        for (label_query_id, ticket_id), labels in groupby(
            self.labels(query_id), attrgetter("query_id", "ticket_id")
        ):
            if votes := [label.relevance for label in labels if label.relevance is not None][::-1]:
                helps = statistics.mode(vote > 0 for vote in votes)
                qrels.setdefault(label_query_id, {})[ticket_id] = next(filter(None, votes)) if helps else 0
        return qrels

    def get_pooled_query_ids(self) -> set[str]:
        """Return the ids of the queries that were listed for labelling."""
        return set(self._execute(select(StoredLabel.query_id).where(StoredLabel.pooled).distinct()).scalars())

    def _store_query(self, query: Query, embedding: tuple[Model, Vectors] | None = None) -> None:
        # The second attempt follows a concurrent deletion of the query with its last label.
        for _ in range(2):
            self.add_queries([query])
            if query_vectors.index_query(get_connection(self.session), query.id, embedding):
                return

    def _insert_pending(self, query_id: str, ticket_id: str) -> int:
        statement = _build_label_insert(query_id=query_id, ticket_id=ticket_id, pooled=True)
        pending = statement.on_conflict_do_nothing().execution_options(preserve_rowcount=True)
        return self._execute(pending).rowcount

    def _resolve_id(self, query_id: str) -> str:
        """Return the stored id for an id from `Query.of`. They differ where release 0.1.0 stored it."""
        if not (query_id := sanitize_text(query_id)).startswith(_HASH_PREFIX):
            return query_id
        has_same_text = (StoredQuery.text_hash == query_id) & StoredQuery.id.regexp_match(_HASH_PATTERN)
        statement = select(StoredQuery.id).where((StoredQuery.id == query_id) | has_same_text)
        ordered = statement.order_by(StoredQuery.id != query_id, StoredQuery.id).limit(1)
        return self._execute(ordered).scalar() or query_id

    def _resolve_query(self, query: Query) -> Query:
        query = _validate_query_fields(query)
        return replace(query, id=self._resolve_id(query.id))

    def _execute(self, statement: Executable, rows: list[dict[str, Any]] | None = None) -> CursorResult[Any]:
        return execute_statement(get_connection(self.session), statement, rows)


def _normalize_text(text: str) -> str:
    """Return text without case, spacing and final punctuation, as the SQL function hash_query_text does."""
    return " ".join(text.split()).rstrip(" .,:;!?…").lower()


def _build_label_insert(**values: Any) -> Insert:
    # INSERT ... SELECT skips a deleted or hidden ticket. A foreign key check would fail on the former
    # and reveal the latter.
    columns = StoredLabel.__table__.columns
    selected = (
        Ticket.id if name == "ticket_id" else literal(values[name], columns[name].type) for name in values
    )
    return insert(StoredLabel).from_select(
        list(values), select(*selected).where(Ticket.id == values["ticket_id"])
    )


def _validate_query_fields(query: Query) -> Query:
    return replace(
        query,
        id=_validate_name("query.id", query.id),
        text=validate_query(query.text),
        created_at=None if query.created_at is None else parse_utc_time("created_at", query.created_at),
        ticket_id=None if query.ticket_id is None else _validate_name("query.ticket_id", query.ticket_id),
    )


def _validate_name(parameter: str, value: object) -> str:
    if not isinstance(value, str) or not sanitize_text(value).strip() or len(value) > MAX_NAME_LENGTH:
        raise InputError(
            f"{parameter} must be a string of 1 to {MAX_NAME_LENGTH} characters; got {value!r:.60}."
        )
    return sanitize_text(value)
