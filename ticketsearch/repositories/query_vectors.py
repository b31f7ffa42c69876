"""The keywords and vectors of stored queries, by which their votes reach similar queries."""

import contextlib

from sqlalchemy import Boolean, Connection, Integer, cast, exists, func, literal, select
from sqlalchemy.types import NullType
lazy from numpy.typing import ArrayLike

from ticketsearch.database.adapters import BinaryVector
from ticketsearch.database.functions import call_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.errors import InputError, ModelError
from ticketsearch.models import QueryEmbedding, StoredLabel, StoredQuery
from ticketsearch.repositories import embedding_models, query_encoding
from ticketsearch.repositories.embedding_models import Model
from ticketsearch.vectors import Vectors, normalize_vectors

BATCH_SIZE = 32
# A query is stored before its first label, possibly in another transaction.
ORPHAN_GRACE_HOURS = 1


def resolve_query_vector(
    connection: Connection, query_id: str, text: str, vector: ArrayLike | None
) -> tuple[Model, Vectors] | None:
    """Return the model and the vector to store for a query: vector if given, else that of text.

    None if the query has a vector already, or the model is external or fails. Its votes then count by
    keywords until a worker embeds it.

    Raises:
        InputError: vector is invalid.
        ModelError: vector belongs to a model other than the database's.
    """
    model = embedding_models.resolve_model(connection, own_vectors=vector is not None)
    if vector is not None:
        if (unit_vector := normalize_vectors(vector)).ndim != 1:
            raise InputError(f"vector must have one dimension; got shape {unit_vector.shape}.")
        model.check_size(unit_vector)
        return (model, unit_vector) if isinstance(model, Model) else None
    if isinstance(model, Model) and model.embeds:
        stored = select(QueryEmbedding.model_id).filter_by(query_id=query_id, model_id=model.id)
        if not execute_statement(connection, stored).first():
            with contextlib.suppress(ModelError):
                return model, query_encoding.embed_queries(connection, model, [text])[0]
    return None


def index_query(
    connection: Connection, query_id: str, embedding: tuple[Model, Vectors] | None = None
) -> bool:
    """Store the query's keywords, and the vector of embedding, where missing. Return whether it exists."""
    arguments = embedding and (
        cast(embedding[0].id, Integer),
        literal(BinaryVector(embedding[1]), NullType()),
    )
    call = call_function("index_query", query_id, *arguments or (), returns=Boolean)
    return bool(execute_statement(connection, select(call)).scalar())


def embed_stored_queries(connection: Connection, model: Model) -> int:
    """Embed up to BATCH_SIZE queries that lack a vector from model, and return their number.

    Raises ModelError. The order is random, so that a text on which the model fails blocks no other.
    """
    has_vector = exists().where(
        QueryEmbedding.query_id == StoredQuery.id, QueryEmbedding.model_id == model.id
    )
    missing = select(StoredQuery.id, StoredQuery.text).where(~has_vector).order_by(func.random())
    if not (queries := execute_statement(connection, missing.limit(BATCH_SIZE)).all()):
        return 0
    try:
        vectors = list(query_encoding.embed_queries(connection, model, [query.text for query in queries]))
    except ModelError:
        queries = queries[:1]
        vectors = list(query_encoding.embed_queries(connection, model, [queries[0].text]))
    for query, vector in zip(queries, vectors, strict=True):
        index_query(connection, query.id, (model, vector))
    return len(queries)


def repair_stored_queries(connection: Connection) -> None:
    """Index the queries that were inserted in SQL, and delete those left without a label, as on Citus."""
    unindexed = select(StoredQuery.id).where(StoredQuery.text_hash.is_(None))
    for query_id in execute_statement(connection, unindexed).scalars().all():
        index_query(connection, query_id)
    cutoff = func.now() - func.make_interval(0, 0, 0, 0, ORPHAN_GRACE_HOURS)
    orphans = (
        select(StoredQuery.id).where(StoredQuery.stored_at < cutoff).except_(select(StoredLabel.query_id))
    )
    for query_id in execute_statement(connection, orphans).scalars().all():
        execute_statement(connection, select(call_function("delete_unlabelled_query", query_id)))
