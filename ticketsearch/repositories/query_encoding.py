"""Analysing queries and embedding their cleaned text."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import ARRAY, Connection, Pool, Text, bindparam, func, select, true
from sqlalchemy.dialects.postgresql import array

from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement
from ticketsearch.encoders.vector_cache import VectorCache
from ticketsearch.repositories import embedding_models
from ticketsearch.repositories.embedding_models import Model, ModelSpec, PendingModel, run_in_thread
from ticketsearch.settings import get_setting
lazy from ticketsearch.vectors import Vectors

# Paging and changing a filter repeat a query.
QUERY_CACHE_SIZE = 256
_query_caches: WeakKeyDictionary[Pool, VectorCache] = WeakKeyDictionary()

_QUERIES = functions.unnest_texts(query=bindparam("queries", type_=ARRAY(Text)))
_ANALYSIS = functions.analyze_query(_QUERIES.c.query)
_SELECT_ANALYSES = select(_ANALYSIS).join_from(_QUERIES, _ANALYSIS, true()).order_by(_QUERIES.c.row_number)
_MODELS = functions.list_models()
_SELECT_MODELS_AND_TEXTS = select(
    *(_MODELS.c[column.name] for column in embedding_models.SELECT_MODELS.selected_columns),
    func.array(_SELECT_ANALYSES.with_only_columns(array(_ANALYSIS.c)).scalar_subquery()).label("texts"),
).order_by(_MODELS.c.active.desc(), _MODELS.c.id)


class Analysis(NamedTuple):
    """The result of the SQL function `analyze_query`."""

    keyword_text: str
    model_text: str


def analyze_queries(
    connection: Connection, model_name: str | None, queries: list[str]
) -> tuple[Model | PendingModel, list[Analysis]]:
    """Return the model to search with, and the analysis of each of queries, in one round trip."""
    rows = execute_statement(connection, _SELECT_MODELS_AND_TEXTS, {"queries": queries}).all()
    model = embedding_models.resolve_model(connection, model_name, models=list(map(Model.from_row, rows)))
    return model, [Analysis(*texts) for texts in rows[0].texts]


def embed_queries(connection: Connection, model: ModelSpec, queries: Sequence[str]) -> Vectors:
    """Return one vector for each of queries, after cleaning them and correcting typos and accents."""
    analyses = execute_statement(connection, _SELECT_ANALYSES, {"queries": list(queries)})
    return encode_texts(connection, model, [analysis.model_text for analysis in analyses])


def encode_texts(connection: Connection, model: ModelSpec, model_texts: Sequence[str]) -> Vectors:
    """Return one vector for each of model_texts. Raises ModelError."""
    return run_in_thread(connection, lambda: _load_cached_encoder(connection, model)(model_texts))


def start_encoding(
    connection: Connection, model: ModelSpec, batches: Sequence[Sequence[str]]
) -> Iterator[Vectors]:
    """Run `encode_texts` on each of batches in the background. The iterator waits for the next result."""
    encode = run_in_thread(connection, partial(_load_cached_encoder, connection, model))
    pool = ThreadPoolExecutor(1, "ticketsearch-encoder")
    results = pool.map(encode, batches)
    pool.shutdown(wait=False)
    return (run_in_thread(connection, partial(next, results)) for _ in batches)


def _load_cached_encoder(connection: Connection, model: ModelSpec) -> Callable[[Sequence[str]], Vectors]:
    if get_setting("QUERY_CACHE") == "off":
        cache = VectorCache(0)
    else:
        cache = _query_caches.setdefault(connection.engine.pool, VectorCache(QUERY_CACHE_SIZE))
    return partial(cache.encode, model.load_encoder(), model.pin, input_type="query")
