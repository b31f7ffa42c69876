"""Calling the SQL functions that rank tickets."""

from collections.abc import Iterable
from itertools import batched, chain
from typing import Any

from sqlalchemy import Connection, Select, and_, bindparam, false, select
lazy from numpy.typing import ArrayLike

from ticketsearch.database import functions, search_functions
from ticketsearch.database.search_functions import HitSelect
from ticketsearch.database.statements import execute_statement
from ticketsearch.encoders.names import MAX_DIMENSIONS
from ticketsearch.errors import InputError, ModelError
from ticketsearch.models import Embedding, Hit, Ticket
from ticketsearch.repositories import embedding_models, query_encoding
from ticketsearch.repositories.embedding_models import Model, ModelSpec, PendingModel
from ticketsearch.repositories.search_options import MAX_K, SearchOptions, build_sql_arguments, validate_query
from ticketsearch.vectors import Vectors, normalize_vectors
lazy from ticketsearch.repositories import reranking

# `search_many` searches for one batch of queries while the model embeds the next.
QUERY_BATCH_SIZE = 32

_SELECT_SOURCE_TICKET = (
    select(
        functions.build_embedding_text(Ticket.title, Ticket.description).label("text"),
        Embedding.embedding.is_not(None).label("has_vector"),
    )
    .outerjoin_from(
        Ticket, Embedding, and_(Embedding.ticket_id == Ticket.id, Embedding.model_id == bindparam("model_id"))
    )
    .where(Ticket.id == bindparam("ticket_id"))
)


def search_tickets(
    connection: Connection,
    model_name: str | None,
    text: str | None,
    vector: ArrayLike | None,
    k: int,
    options: SearchOptions,
) -> list[Hit]:
    arguments = _build_query_arguments(text, vector, k, options)
    rerank_query = arguments["query"] if options.get("rerank") else None
    if vector is not None or arguments["mode"] == "keyword":
        # Nothing has to be embedded, so the statement itself checks the model: one round trip.
        requested_name = embedding_models.get_requested_name(model_name, own_vectors=vector is not None)
        if hits := _fetch_hits(connection, "search", arguments | {"model": requested_name}, rerank_query):
            return hits
        model = embedding_models.resolve_model(connection, model_name, own_vectors=vector is not None)
        if vector is not None:
            model.check_size(arguments["embedding"])
        if not isinstance(model, PendingModel) and requested_name in (None, model.name):
            return []
    if (bound_arguments := _bind_model(connection, model_name, arguments, may_prefetch=True)) is None:
        return []
    return _fetch_hits(connection, "search", bound_arguments, rerank_query)


def search_many_texts(
    connection: Connection, model_name: str | None, texts: Iterable[str], k: int, options: SearchOptions
) -> list[list[Hit]]:
    if isinstance(texts, str):
        raise InputError("texts must be a list of queries; got a single string.")
    arguments = build_sql_arguments(k, options)
    if not (queries := [validate_query(text) for text in texts]):
        return []
    if isinstance(arguments["ids"], Select):  # evaluates `where` once for all queries
        arguments["ids"] = execute_statement(connection, arguments["ids"]).scalar_one()
    model, analyses = query_encoding.analyze_queries(connection, model_name, queries)
    # Sorting by length puts texts of similar length in the same batch.
    indexes = sorted(range(len(queries)), key=lambda index: len(analyses[index].model_text))
    vectors: Iterable[Vectors | None] = [None] * len(queries)
    if _uses_vectors(model, arguments["mode"]):
        batches = list(
            batched((analyses[index].model_text for index in indexes), QUERY_BATCH_SIZE, strict=False)
        )
        vectors = chain.from_iterable(query_encoding.start_encoding(connection, model, batches))
    results: list[list[Hit]] = [[] for _ in queries]
    for index, vector in zip(indexes, vectors, strict=True):
        query, analysis = queries[index], analyses[index]
        query_arguments = {"query": query, "keyword_text": analysis.keyword_text, "embedding": vector}
        if bound_arguments := _add_model_argument(model, arguments | query_arguments):
            rerank_query = query if options.get("rerank") else None
            results[index] = _fetch_hits(connection, "search", bound_arguments, rerank_query)
    return results


def build_search_select(
    connection: Connection,
    model_name: str | None,
    text: str | None,
    vector: ArrayLike | None,
    k: int,
    options: SearchOptions,
) -> HitSelect:
    if options.get("rerank"):
        raise InputError("select_hits cannot rerank, since the cross-encoder runs in Python; use search.")
    arguments = _bind_model(connection, model_name, _build_query_arguments(text, vector, k, options))
    if arguments is None:
        return search_functions.build_hit_select("search", {}).where(false())
    return search_functions.build_hit_select("search", _omit_defaults(arguments))


def find_similar_tickets(
    connection: Connection, model_name: str | None, ticket_id: str, k: int, options: SearchOptions
) -> list[Hit]:
    arguments = build_sql_arguments(k, options)
    model = embedding_models.get_stored_model(embedding_models.resolve_model(connection, model_name))
    parameters = {"ticket_id": ticket_id, "model_id": model.id}
    source = execute_statement(connection, _SELECT_SOURCE_TICKET, parameters).one_or_none()
    if source is None:
        raise InputError(f"There is no ticket {ticket_id!r:.80}.")
    if arguments["mode"] == "semantic" and not source.has_vector:
        raise ModelError(f"Ticket {ticket_id!r:.80} has no vector yet; `ticketsearch worker` embeds it.")
    arguments |= {"ticket_id": ticket_id, "model": model.name}
    return _fetch_hits(connection, "similar", arguments, source.text if options.get("rerank") else None)


def _build_query_arguments(
    text: str | None, vector: ArrayLike | None, k: int, options: SearchOptions
) -> dict[str, Any]:
    arguments = build_sql_arguments(k, options)
    if text is not None and (vector is None or text.strip()):
        text = validate_query(text)
    elif arguments["mode"] == "keyword" or options.get("rerank"):
        raise InputError("Keyword search and reranking need the query's text.")
    else:
        text = None
    query_vector = None if vector is None else normalize_vectors(vector)
    if query_vector is not None and (query_vector.ndim != 1 or len(query_vector) > MAX_DIMENSIONS):
        raise InputError(
            f"Give one vector of at most {MAX_DIMENSIONS:,} dimensions; got shape {query_vector.shape}."
        )
    return arguments | {"query": text, "embedding": query_vector}


def _bind_model(
    connection: Connection, model_name: str | None, arguments: dict[str, Any], *, may_prefetch: bool = False
) -> dict[str, Any] | None:
    """Return `_add_model_argument`, after checking the query's vector or embedding its text.

    With may_prefetch, the database finds a hybrid search's keyword matches while the model runs.
    """
    if arguments["embedding"] is not None:
        model = embedding_models.resolve_model(connection, model_name, own_vectors=True)
        model.check_size(arguments["embedding"])
        return _add_model_argument(model, arguments)
    model, [analysis] = query_encoding.analyze_queries(connection, model_name, [arguments["query"]])
    arguments = arguments | {"keyword_text": analysis.keyword_text}
    if not _uses_vectors(model, arguments["mode"]):
        return _add_model_argument(model, arguments)
    if may_prefetch and arguments["mode"] == "hybrid" and arguments["ids"] is None:
        vector_batches = query_encoding.start_encoding(connection, model, [[analysis.model_text]])
        prefetch_arguments = _omit_defaults(arguments | {"model": model.name})
        arguments["prefetched"] = search_functions.prefetch_candidates(connection, prefetch_arguments)
        [vector] = next(vector_batches)
    else:
        [vector] = query_encoding.encode_texts(connection, model, [analysis.model_text])
    return _add_model_argument(model, arguments | {"embedding": vector})


def _uses_vectors(model: ModelSpec, mode: str) -> bool:
    return mode == "semantic" or (mode == "hybrid" and model.embeds)


def _add_model_argument(model: Model | PendingModel, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """Return the arguments for a search with model, or None if that search can have no hits."""
    if not isinstance(model, PendingModel):
        return arguments | {"model": model.name}
    # No ticket has a vector, so only keywords can match.
    has_keywords = arguments["query"] and arguments["mode"] != "semantic"
    return arguments | {"embedding": None} if has_keywords else None


def _omit_defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _fetch_hits(
    connection: Connection, function_name: str, arguments: dict[str, Any], rerank_query: str | None
) -> list[Hit]:
    """Call the SQL function. It returns no hits if the model is missing or has other dimensions."""
    if not rerank_query:
        return _execute_search(connection, function_name, _omit_defaults(arguments))
    start = arguments["offset"] or 0
    end = start + arguments["k"]
    depth = min(max(end, reranking.RERANK_DEPTH), MAX_K)
    hits = _execute_search(
        connection, function_name, _omit_defaults(arguments | {"k": depth, "offset": None})
    )
    return hits and reranking.rerank_hits(connection, rerank_query, hits, arguments.get("model"))[start:end]


def _execute_search(connection: Connection, function_name: str, arguments: dict[str, Any]) -> list[Hit]:
    result = search_functions.execute_hit_function(connection, function_name, arguments)
    column_names = tuple(result.keys())
    return [Hit.from_row(dict(zip(column_names, row, strict=True))) for row in result.all()]
