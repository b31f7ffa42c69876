"""The stored vectors and keyword weights of many tickets, as NumPy arrays for clustering."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Integer,
    LargeBinary,
    and_,
    any_,
    func,
    literal,
    or_,
    select,
)

from ticketsearch.database.functions import call_function, match_any
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import (
    CollectionStatistics,
    Embedding,
    EmbeddingModel,
    TermStatistic,
    Ticket,
    TicketKeywords,
)
from ticketsearch.repositories.search_options import build_sql_arguments
from ticketsearch.vectors import Vectors

PAGE_SIZE = 5000
MAX_TERMS = 64
MAX_STEMS = 24
VECTOR_HEADER_BYTES = 4
SPARSE_VECTOR_HEADER_BYTES = 12

type Condition = ColumnElement[bool]


@dataclass(frozen=True)
class TicketFeatures:
    """One row for each ticket. Rows of `fix_stems`, `terms` and `weights` are padded with zeros."""

    ids: list[str]
    timestamps: NDArray[np.float64]  # created_at in Unix time; NaN if it is null
    is_closed: NDArray[np.bool_]
    categories: NDArray[np.object_]  # "" for null
    fix_stems: NDArray[np.int32]
    vectors: Vectors
    terms: NDArray[np.int32]  # the MAX_TERMS with the highest weights
    weights: Vectors  # BM25 weight times inverse document frequency
    centroid: Vectors  # of the whole collection
    language_axis: Vectors | None


def build_conditions(
    *,
    after: date | str | None = None,
    before: date | str | None = None,
    category: str | Iterable[str] | None = None,
    where: Condition | None = None,
) -> list[Condition]:
    """Return the search filters of the same names as conditions on Ticket. Raises InputError."""
    filters = build_sql_arguments(1, {"after": after, "before": before, "category": category, "where": where})
    conditions = [
        None if after is None else Ticket.created_at >= filters["after"],
        None if before is None else Ticket.created_at < filters["before"],
        None if category is None else match_any(Ticket.category, filters["categories"]),
        None if where is None else Ticket.id.in_(select(func.unnest(filters["ids"].scalar_subquery()))),
    ]
    return [condition for condition in conditions if condition is not None]


def build_sample_conditions(start: datetime, complete_from: datetime, interval: int) -> list[Condition]:
    """Select one in `interval` of the tickets created from `start`, and all from `complete_from`."""
    is_sampled = func.hashtext(Ticket.id, type_=Integer) % interval == 0
    return [Ticket.created_at >= start, or_(Ticket.created_at >= complete_from, is_sampled)]


def list_newest_ids(
    connection: Connection, after: datetime, conditions: Sequence[Condition], limit: int
) -> list[str]:
    """Return the ids of the `limit` newest tickets that were created from `after` and meet `conditions`."""
    statement = select(Ticket.id).where(Ticket.created_at >= after, *conditions)
    return list(
        execute_statement(connection, statement.order_by(Ticket.created_at.desc()).limit(limit)).scalars()
    )


def summarize_history(
    connection: Connection, after: datetime, before: datetime, conditions: Sequence[Condition]
) -> tuple[int, datetime | None]:
    """Return the number of tickets in a period that meet `conditions`, and the collection's earliest time."""
    count = select(func.count(Ticket.id)).where(*build_conditions(after=after, before=before), *conditions)
    earliest = select(func.min(Ticket.created_at))
    return execute_statement(connection, count).scalar_one(), execute_statement(connection, earliest).scalar()


def get_mean_cosine(connection: Connection, model_id: int) -> float:
    """Return the model's mean cosine between unrelated tickets; 0 before it is calibrated."""
    statement = select(EmbeddingModel.mean_cosine).where(EmbeddingModel.id == model_id)
    return execute_statement(connection, statement).scalar() or 0.0


def count_missing_vectors(connection: Connection, model_id: int) -> int:
    """Return the number of queued tickets that `read_features` omits."""
    statement = select(func.count()).where(
        Embedding.model_id == model_id, Embedding.queued_at.is_not(None), Embedding.embedding.is_(None)
    )
    return execute_statement(connection, statement).scalar_one()


def read_features(
    connection: Connection, model_id: int, conditions: Sequence[Condition]
) -> TicketFeatures | None:
    """Return the visible tickets that meet `conditions` and have a vector, in id order; None if none does."""
    statement = (
        select(
            Ticket.id,
            Ticket.created_at,
            Ticket.status,
            Ticket.category,
            TicketKeywords.fix_stems,
            _pack_vector(Embedding.embedding).label("vector"),
            call_function("pack_sparse_vector", TicketKeywords.weights, returns=LargeBinary).label("weights"),
        )
        .join(Embedding, and_(Embedding.ticket_id == Ticket.id, Embedding.model_id == model_id))
        .join(TicketKeywords, TicketKeywords.ticket_id == Ticket.id)
        .where(Embedding.embedding.is_not(None), *conditions)
        .order_by(Ticket.id)
        .limit(PAGE_SIZE)
    )
    ids: list[str] = []
    pages: list[dict[str, NDArray[Any]]] = []
    while len(ids) == len(pages) * PAGE_SIZE:
        # The planner does not infer an inequality across a join.
        keys = Ticket.id, Embedding.ticket_id, TicketKeywords.ticket_id
        page_statement = statement.where(*(key > ids[-1] for key in keys)) if ids else statement
        if not (rows := execute_statement(connection, page_statement).all()):
            break
        ids += [row.id for row in rows]
        pages.append(_unpack_rows(rows))
    if not ids:
        return None
    columns = {name: np.concatenate([page.pop(name) for page in pages]) for name in list(pages[0])}
    columns["weights"] *= _read_inverse_frequencies(connection, columns["terms"])
    # The collection's calibration, so that a filter does not change which tickets are similar.
    calibration = select(_pack_vector(EmbeddingModel.centroid), _pack_vector(EmbeddingModel.language_axis))
    centroid, axis = execute_statement(connection, calibration.where(EmbeddingModel.id == model_id)).one()
    return TicketFeatures(
        ids=ids,
        centroid=_unpack_vector(centroid) if centroid else columns["vectors"].mean(axis=0),
        language_axis=_unpack_vector(axis) if axis else None,
        **columns,
    )


def _pack_vector(vector: Any) -> ColumnElement[bytes]:
    return call_function("pack_vector", vector, returns=LargeBinary)


def _unpack_vector(packed: bytes) -> Vectors:
    return np.frombuffer(packed, ">f4", offset=VECTOR_HEADER_BYTES).astype(np.float32)


def _unpack_rows(rows: Sequence[Any]) -> dict[str, NDArray[Any]]:
    fix_stems = np.zeros((len(rows), MAX_STEMS), np.int32)
    terms = np.zeros((len(rows), MAX_TERMS), np.int32)
    weights = np.zeros((len(rows), MAX_TERMS), np.float32)
    for index, row in enumerate(rows):
        # The indexes, which start at 0, are followed by as many values.
        indexes, values = np.frombuffer(row.weights, ">i4", offset=SPARSE_VECTOR_HEADER_BYTES).reshape(2, -1)
        row_weights = values.view(">f4")
        kept = np.argsort(-row_weights, kind="stable")[:MAX_TERMS]
        terms[index, : len(kept)], weights[index, : len(kept)] = indexes[kept] + 1, row_weights[kept]
        if row.fix_stems:
            fix_stems[index, : len(row.fix_stems)] = row.fix_stems[:MAX_STEMS]
    return {
        "timestamps": np.array([row.created_at.timestamp() if row.created_at else np.nan for row in rows]),
        "is_closed": np.array([row.status != "open" for row in rows]),
        "categories": np.array([row.category or "" for row in rows], object),
        "fix_stems": fix_stems,
        "vectors": np.stack([_unpack_vector(row.vector) for row in rows]),
        "terms": terms,
        "weights": weights,
    }


def _read_inverse_frequencies(connection: Connection, terms: NDArray[np.int32]) -> Vectors:
    distinct_terms, inverse = np.unique(terms, return_inverse=True)
    statement = select(
        func.array_agg(TermStatistic.term),
        func.array_agg(TermStatistic.ticket_count),
        select(CollectionStatistics.ticket_count).scalar_subquery(),
    ).where(TermStatistic.term == any_(literal(distinct_terms.tolist(), ARRAY(Integer))))
    counted_terms, ticket_counts, collection_size = execute_statement(connection, statement).one()
    frequencies = np.ones(len(distinct_terms))
    if counted_terms:
        frequencies[np.searchsorted(distinct_terms, counted_terms)] = ticket_counts
    inverse_frequencies = np.log((max(collection_size, frequencies.max()) + 1) / frequencies)
    return np.asarray(inverse_frequencies.astype(np.float32)[inverse])
