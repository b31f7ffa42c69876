"""Typed SQLAlchemy expressions for the schema's SQL functions. Each argument is a value or an expression."""

from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    Boolean,
    ColumnElement,
    Function,
    Integer,
    LargeBinary,
    Text,
    any_,
    cast,
    column,
    func,
    literal,
)
from sqlalchemy.sql.selectable import TableValuedAlias
from sqlalchemy.types import NullType, TypeEngine

from ticketsearch.database.adapters import BinaryMatrix
from ticketsearch.models import EmbeddingModel
lazy from ticketsearch.vectors import Vectors

type SqlType[T] = TypeEngine[T] | type[TypeEngine[T]]


def call_function[T = Any](name: str, *arguments: Any, returns: SqlType[T] | None = None) -> Function[T]:
    """Return the call `ticketsearch.<name>(*arguments)`, whose result has the type `returns`."""
    return Function(name, *arguments, packagenames=("ticketsearch",), type_=returns)


def call_table_function(name: str, /, *arguments: Any, **column_types: SqlType[Any]) -> TableValuedAlias:
    """Return the call of a row-returning function as a FROM item, with the columns of column_types."""
    columns = [column(column_name, sql_type) for column_name, sql_type in column_types.items()]
    return call_function(name, *arguments).table_valued(*columns)


def bind_text_array(values: Any) -> ColumnElement[Any]:
    """Return a sequence of strings as one text[] parameter. An expression is returned unchanged."""
    return values if isinstance(values, ColumnElement) else literal(list(values), ARRAY(Text))


def match_any(expression: Any, values: Any) -> ColumnElement[bool]:
    """Return `expression = ANY (values)` for strings. Unlike IN, it has one parameter for any number."""
    condition: ColumnElement[bool] = expression == any_(bind_text_array(values))
    return condition


def build_embedding_text(title: Any, description: Any) -> Function[str]:
    """The text of a ticket as the model receives it."""
    return call_function("build_embedding_text", title, description, returns=Text)


def analyze_query(query: Any) -> TableValuedAlias:
    """One row with a query's cleaned and corrected texts: `keyword_text` and `model_text`."""
    return call_table_function("analyze_query", query, keyword_text=Text, model_text=Text)


def compute_text_digest(title: Any, description: Any) -> Function[bytes]:
    """The digest that `Embedding.digest` is compared with."""
    return call_function("compute_text_digest", title, description, returns=LargeBinary)


def list_models() -> TableValuedAlias:
    """The rows of EmbeddingModel. On Citus, a statement with `analyze_query` cannot name the table."""
    column_types: dict[str, Any] = {each.name: each.type for each in EmbeddingModel.__table__.columns}
    return call_table_function("list_models", **column_types)


def refresh_statistics(force: bool = False) -> Function[bool]:
    """Refresh the ranking statistics if they are stale or force is set; true if they were refreshed."""
    return call_function("refresh_statistics", force, returns=Boolean)


def find_matching_words(query: str, passages: list[str]) -> TableValuedAlias:
    """The words of passages that match query; `passage_index` starts at 1."""
    return call_table_function(
        "find_matching_words", query, bind_text_array(passages), passage_index=Integer, word=Text
    )


def unnest_texts(**arrays: Any) -> TableValuedAlias:
    """Parallel sequences of strings as rows: one column for each keyword, and `row_number`."""
    return (
        func.unnest(*map(bind_text_array, arrays.values()))
        .table_valued(*(column(name, Text) for name in arrays), with_ordinality="row_number")
        .render_derived()
    )


def save_tickets(
    ticket_json: str, model_name: str, ids: list[str], vectors: Vectors | None, are_supplied: bool
) -> TableValuedAlias:
    """Upsert the tickets of a JSON array, and store one row of vectors for each of ids."""
    arguments = bind_json_text(ticket_json), model_name, bind_text_array(ids), _bind_matrix(vectors)
    return call_table_function("save_tickets", *arguments, are_supplied, written=Integer, embedded=Integer)


def store_vectors(model_name: str, ids: list[str], vectors: Vectors, digests: list[bytes]) -> Function[int]:
    """Store the vectors whose digests are current. The number stored; NULL if the model was dropped."""
    arguments = model_name, bind_text_array(ids), _bind_matrix(vectors), literal(digests, ARRAY(LargeBinary))
    return call_function("store_vectors", *arguments, returns=Integer)


def claim_queue_items(
    model_id: int, batch_size: int, lease: timedelta, max_attempts: int
) -> TableValuedAlias:
    """Lease up to batch_size queue items, each with the text to embed."""
    return call_table_function(
        "claim_queue_items", model_id, batch_size, lease, max_attempts,
        ticket_id=Text, digest=LargeBinary, attempt=Integer, content=Text,
    )  # fmt: skip


def bind_json_text(json_text: str) -> ColumnElement[Any]:
    """Return serialised JSON as a parameter of type json."""
    return cast(literal(json_text, Text), JSON)


def _bind_matrix(vectors: Vectors | None) -> ColumnElement[Any]:
    return literal(None if vectors is None else BinaryMatrix(vectors), NullType())
