"""Writing tickets and their vectors."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, column, func, select
lazy from numpy.typing import ArrayLike

from ticketsearch import encoders
from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement
from ticketsearch.errors import InputError, ModelError
from ticketsearch.models import Embedding, Ticket
from ticketsearch.repositories import embedding_models, learning
from ticketsearch.repositories.embedding_models import Model, PendingModel
from ticketsearch.repositories.statistics import refresh_after_save
lazy from ticketsearch.vectors import Vectors, normalize_vectors

log = logging.getLogger("ticketsearch")

MAX_BATCH_TICKETS = 1000
MAX_BATCH_CHARACTERS = 16_000_000


class Saved(NamedTuple):
    """The number of new or changed tickets, and the number of new vectors."""

    written: int
    embedded: int


@dataclass
class _Batch:
    """The arguments of one `save_tickets()` call. `vectors` has one row for each of `ids`."""

    ticket_json: str
    ids: list[str]
    vectors: Vectors | None = None


def save_tickets(
    connection: Connection,
    rows: list[dict[str, Any]],
    vectors: ArrayLike | None,
    model_name: str | None,
    defer: bool,
) -> Saved:
    """Embed and then write validated rows, so that no row lock is held while the model runs."""
    if not rows:
        return Saved(0, 0)
    # The last ticket with an id is the one written. Writing in id order prevents deadlocks.
    index_by_id = {row["id"]: index for index, row in enumerate(rows)}
    batches = list(_split_batches(rows[index_by_id[ticket_id]] for ticket_id in sorted(index_by_id)))
    model = embedding_models.resolve_model(connection, model_name, own_vectors=vectors is not None)

    if vectors is not None:
        unit_vectors = normalize_vectors(vectors)
        if unit_vectors.ndim != 2 or len(unit_vectors) != len(rows):
            raise InputError(
                f"vectors must have one vector for each of the {len(rows):,} tickets; "
                f"got shape {unit_vectors.shape}."
            )
        model.check_size(unit_vectors)
        for batch in batches:
            batch.vectors = unit_vectors[[index_by_id[ticket_id] for ticket_id in batch.ids]]
    if not defer and len(index_by_id) >= learning.MIN_TICKET_COUNT:
        sample_ids = learning.select_sample_ids(connection, index_by_id, len(index_by_id))
        learning.learn_boilerplate(
            connection, (rows[index_by_id[key]] for key in sample_ids), len(index_by_id)
        )
    if vectors is None and model.embeds and not defer:
        try:
            for batch in batches:
                _embed_batch(connection, model, batch)
            if any(batch.vectors is not None for batch in batches):
                model = embedding_models.pin_model(connection, model)
        except ModelError as error:
            if isinstance(error, encoders.ModelChangedError):
                for batch in batches:
                    batch.vectors = None
            log.warning("%s The tickets are stored, and wait for `ticketsearch worker`.", error)

    dimensions = (batch.vectors.shape[1] for batch in batches if batch.vectors is not None)
    model = embedding_models.register_model(connection, model, next(dimensions, model.dimensions))
    saved = _write_batches(connection, model, batches, own_vectors=vectors is not None)
    if any(saved) and not defer:
        refresh_after_save(connection, saved.written)
    return saved


def validate_ticket(ticket: object) -> dict[str, Any]:
    """Return the row to save for ticket. Raises InputError unless it is a valid Ticket."""
    if not isinstance(ticket, Ticket):
        raise InputError(f"Only a Ticket can be saved; got a {type(ticket).__name__}.")
    return ticket.to_validated_row()


def _split_batches(rows: Iterable[dict[str, Any]]) -> Iterator[_Batch]:
    json_objects: list[str] = []
    ids: list[str] = []
    character_count = 0
    for row in rows:
        if len(ids) == MAX_BATCH_TICKETS or character_count > MAX_BATCH_CHARACTERS:
            yield _Batch(f"[{','.join(json_objects)}]", ids)
            json_objects, ids, character_count = [], [], 0
        json_objects.append(json.dumps(row, ensure_ascii=False))
        ids.append(row["id"])
        character_count += len(json_objects[-1])
    yield _Batch(f"[{','.join(json_objects)}]", ids)


def _embed_batch(connection: Connection, model: Model | PendingModel, batch: _Batch) -> None:
    """Set the batch's ids and vectors to those of its tickets that have no current vector."""
    incoming = (
        func.json_to_recordset(functions.bind_json_text(batch.ticket_json))
        .table_valued(column("id", Text), column("title", Text), column("description", Text))
        .render_derived(with_types=True)
    )
    stored = (
        select(Embedding.ticket_id, Embedding.digest)
        .where(functions.match_any(Embedding.ticket_id, batch.ids), Embedding.embedding.is_not(None))
        .where(Embedding.model_id == embedding_models.get_stored_model(model).id)
        .subquery()
    )
    text_columns = incoming.c.title, incoming.c.description
    statement = (
        select(incoming.c.id, functions.build_embedding_text(*text_columns).label("text"))
        .outerjoin_from(incoming, stored, stored.c.ticket_id == incoming.c.id)
        .where(stored.c.digest.is_distinct_from(functions.compute_text_digest(*text_columns)))
    )
    if rows := execute_statement(connection, statement).all():
        batch.vectors = embedding_models.run_in_thread(
            connection, lambda: model.load_encoder().encode_documents([row.text for row in rows])
        )
        batch.ids = [row.id for row in rows]


def _write_batches(
    connection: Connection, model: Model, batches: list[_Batch], *, own_vectors: bool
) -> Saved:
    written = embedded = 0
    for batch in batches:
        statement = select(
            functions.save_tickets(batch.ticket_json, model.name, batch.ids, batch.vectors, own_vectors)
        )
        counts = execute_statement(connection, statement).one()
        if counts.embedded is None and own_vectors:
            raise ModelError(f"The model {model.name} was dropped, so its vectors were not stored.")
        written += counts.written
        embedded += counts.embedded or 0
    return Saved(written, embedded)
