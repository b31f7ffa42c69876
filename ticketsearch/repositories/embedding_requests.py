"""Embedding the queries that SQL clients submit through `ticketsearch.request_embedding()`."""

from sqlalchemy import Connection, Text, Uuid, bindparam, select

from ticketsearch.database.adapters import BinaryVector
from ticketsearch.database.functions import call_function, call_table_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.errors import ModelError
from ticketsearch.repositories.embedding_models import ModelSpec
from ticketsearch.repositories.query_encoding import embed_queries

MAX_BATCH_SIZE = 32

_TAKE_REQUESTS = select(
    call_table_function("take_embedding_requests", MAX_BATCH_SIZE, request_id=Uuid, content=Text)
)
_COMPLETE_REQUEST = select(
    call_function(
        "complete_embedding_request", *map(bindparam, ("request_id", "model_name", "vector", "error"))
    )
)


def serve_embedding_requests(connection: Connection, model: ModelSpec) -> int:
    """Embed one batch of pending requests with model, on an autocommit connection, and return its size.

    A ModelError is not raised, but reported to the requesters.
    """
    if not (requests := execute_statement(connection, _TAKE_REQUESTS).all()):
        return 0
    vectors: list[BinaryVector | None] = [None] * len(requests)
    error_message = None
    try:
        vectors = list(map(BinaryVector, embed_queries(connection, model, [row.content for row in requests])))
    except ModelError as error:
        # A hosted model's message could quote another requester's query.
        error_message = str(error) if len(requests) == 1 else f"The model {model.name} failed."
    outcomes = [
        {"request_id": request.request_id, "model_name": model.name, "vector": vector, "error": error_message}
        for request, vector in zip(requests, vectors, strict=True)
    ]
    execute_statement(connection, _COMPLETE_REQUEST, outcomes)
    return len(requests)
