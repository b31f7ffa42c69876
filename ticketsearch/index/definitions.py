"""Which optional indexes a model needs, and which exist. SQL functions define their names and keys."""

from typing import Literal

from sqlalchemy import Connection, func, select

from ticketsearch.database import catalog
from ticketsearch.database.functions import call_function
from ticketsearch.index import lsh
from ticketsearch.models import Embedding
from ticketsearch.models.base import OPTIONAL_INDEX_PREFIX
from ticketsearch.repositories.embedding_models import Model

type Method = Literal["hnsw", "lsh"]

# A search filtered by category discards most rows of the full HNSW index, so the largest categories get
# partial indexes. Below this size an exact scan is about as fast.
MIN_PARTIAL_INDEX_SIZE = 5000
MAX_PARTIAL_INDEXES = 32

MAX_INDEXED_DIMENSIONS = 4000
BYTES_PER_DIMENSION = 2

# For selective filters, whose matches are faster to scan exactly.
FILTER_INDEXES = {
    "optional_category": "embeddings (category, model_id, status)",
    "optional_status": "embeddings (status, model_id)",
    "optional_created": "embeddings (created_at, model_id, status)",
    "optional_attributes": "tickets USING gin (attributes jsonb_path_ops)",
}


def list_required_indexes(connection: Connection, model: Model, method: Method) -> dict[str, str]:
    """Return the name of each index that model needs, and the table and key that define it."""
    if method == "lsh":
        return FILTER_INDEXES
    key = connection.scalar(select(call_function("build_index_key", model.dimensions)))
    hnsw = f"embeddings USING hnsw ({key}) WHERE model_id = {model.id}"
    partial_indexes = list_required_partial_indexes(connection, model)
    return {
        get_hnsw_index_name(connection, model.id): hnsw,
        **FILTER_INDEXES,
        **{name: f"{hnsw} AND {predicate}" for name, predicate in partial_indexes.items()},
    }


def list_required_partial_indexes(connection: Connection, model: Model) -> dict[str, str]:
    """Return the name and the SQL predicate of the partial HNSW index of each large category."""
    statement = (
        select(
            call_function("build_hnsw_index_name", model.id, Embedding.category),
            call_function("build_category_predicate", Embedding.category),
        )
        .where(Embedding.model_id == model.id, Embedding.category.is_not(None))
        .group_by(Embedding.category)
        .having(func.count() >= MIN_PARTIAL_INDEX_SIZE)
        .order_by(func.count().desc(), Embedding.category)
        .limit(MAX_PARTIAL_INDEXES)
    )
    return dict(connection.execute(statement).all())


def list_optional_indexes(connection: Connection) -> dict[str, bool]:
    """Return the name of each optional index that exists, and whether it is valid."""
    return catalog.list_indexes(connection, OPTIONAL_INDEX_PREFIX)


def list_hnsw_indexes(connection: Connection, model_id: int) -> dict[str, bool]:
    """Return the name of each existing HNSW index of one model, and whether it is valid."""
    indexes = list_optional_indexes(connection)
    return {name: is_valid for name, is_valid in indexes.items() if parse_model_id(name) == model_id}


def get_hnsw_index_name(connection: Connection, model_id: int) -> str:
    """Return the name of a model's HNSW index of all tickets."""
    return str(connection.scalar(select(call_function("build_hnsw_index_name", model_id, None))))


def has_hnsw_index(connection: Connection, model_id: int) -> bool:
    """Return whether a model's HNSW index of all tickets exists and is valid."""
    return bool(connection.scalar(select(call_function("has_hnsw_index", model_id, None))))


def get_active_method(connection: Connection, model_id: int) -> Method | None:
    """Return the method of the index that a model's searches use, or None if they are exact."""
    if lsh.get_readiness(connection, model_id):
        return "lsh"
    return "hnsw" if has_hnsw_index(connection, model_id) else None


def get_key_bytes(model: Model) -> int:
    """Return the size of one of model's vectors in an HNSW index."""
    return BYTES_PER_DIMENSION * min(model.dimensions or 0, MAX_INDEXED_DIMENSIONS)


def parse_model_id(index_name: str) -> int | None:
    """Return the model id in the name of an HNSW index, or None for any other index."""
    return int(index_name.split("_")[2]) if index_name.startswith("optional_hnsw_") else None
