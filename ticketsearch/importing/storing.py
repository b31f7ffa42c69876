"""Store a file's rows in committed batches, without running a model.

The caller's thread reads rows. Several threads compare and write them, so that the server tokenises on
several cores. There is no checkpoint: an import resumes because a stored row costs only the comparison.
"""

import json
import os
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from sqlalchemy import Connection, Engine
from sqlalchemy.orm import Session

from ticketsearch.database.statements import connect_autocommit, translate_errors
from ticketsearch.errors import DatabaseError, InputError
from ticketsearch.importing.merging import Protection, merge_row
from ticketsearch.importing.reader import TicketFile
from ticketsearch.importing.rows import Row
from ticketsearch.models.ticket import Ticket, sanitize_text
from ticketsearch.repositories import bulk_import, learning, removals
from ticketsearch.repositories.embedding_models import Model, PendingModel, get_stored_model
from ticketsearch.repositories.queue import QueueRepository
from ticketsearch.repositories.tickets import TicketRepository, get_connection
from ticketsearch.text.records import BadRow
from ticketsearch.vectors import Vectors, normalize_vectors

MAX_BATCH_ROWS = 256
MAX_BATCH_CHARACTERS = 4_000_000
WRITER_COUNT = min((os.process_cpu_count() or 1) + 1, 4)
MAX_ATTEMPTS = 6
BACKOFF_SECONDS = 0.05  # doubled after each attempt
MIN_VACUUM_ROWS = 1000

_RETRYABLE_SQLSTATES = ("40P01", "40001")  # deadlock, serialisation failure


@dataclass
class Batch:
    """Consecutive rows of a file, and their difference from the stored tickets. Dicts are keyed by id."""

    rows: list[Row | BadRow]
    bad_rows: list[BadRow] = field(default_factory=list)
    tickets: dict[str, Ticket] = field(default_factory=dict)
    changed_ids: set[str] = field(default_factory=set)
    vectors: dict[str, Vectors] = field(default_factory=dict)
    protected_counts: Counter[Protection] = field(default_factory=Counter)
    added_count: int = 0
    updated_count: int = 0
    embedded_count: int = 0
    unembedded_count: int = 0


class BatchWriter:
    """Writes the rows of `file`. Vectors in the file are stored under `model`."""

    def __init__(self, engine: Engine, file: TicketFile, model: Model | PendingModel) -> None:
        self._engine, self._file, self._model = engine, file, model

    def write_batches(self) -> Generator[Batch]:
        """Store the file, and yield each committed batch in file order."""
        pending: deque[tuple[set[str], Future[Batch]]] = deque()
        with ThreadPoolExecutor(WRITER_COUNT, "import") as pool:
            for rows in _split_into_batches(self._file):
                ids = _get_ids(rows)
                # A row that repeats an id is compared only after the earlier row is committed.
                while pending and (
                    len(pending) > WRITER_COUNT
                    or pending[0][1].done()
                    or any(not ids.isdisjoint(pending_ids) for pending_ids, _ in pending)
                ):
                    yield pending.popleft()[1].result()
                pending.append((ids, pool.submit(self._store_batch, rows)))
            for _, future in pending:
                yield future.result()

    def _store_batch(self, rows: list[Row | BadRow]) -> Batch:
        for attempt in count(1):
            try:
                with translate_errors(), Session(self._engine) as session, session.begin():
                    repository = TicketRepository(session, self._model.name)
                    batch = self._compare_rows(repository, rows)
                    if not self._file.options.dry_run and (batch.changed_ids or batch.vectors):
                        _save_batch(repository, batch)
                    return batch
            except DatabaseError as error:
                if error.sqlstate not in _RETRYABLE_SQLSTATES or attempt == MAX_ATTEMPTS:
                    raise
                time.sleep(BACKOFF_SECONDS * 2**attempt)
        raise AssertionError

    def _compare_rows(self, repository: TicketRepository, rows: list[Row | BadRow]) -> Batch:
        batch = Batch(rows)
        stored = repository.get_many(_get_ids(rows))
        embedded_ids: set[str] = set()
        connection = get_connection(repository.session)
        if stored:
            embedded_ids = bulk_import.get_embedded_ids(connection, stored, get_stored_model(self._model).id)
        for ticket_id, new in self._build_tickets(connection, batch, stored).items():
            old = stored[ticket_id].to_dict() if ticket_id in stored else None
            if old is None or not _is_unchanged(new, old):
                batch.changed_ids.add(ticket_id)
                batch.added_count += old is None
            has_current_vector = old and ticket_id in embedded_ids and _get_text(new) == _get_text(old)
            batch.unembedded_count += ticket_id not in batch.vectors and not has_current_vector
        batch.updated_count = len(batch.changed_ids) - batch.added_count
        return batch

    def _build_tickets(
        self, connection: Connection, batch: Batch, stored: dict[str, Ticket]
    ) -> dict[str, dict[str, Any]]:
        """Fill the tickets, vectors and bad rows of `batch`, and return each ticket's validated fields."""
        validated: dict[str, dict[str, Any]] = {}
        removal_by_id = removals.get_removals(connection, _get_ids(batch.rows))
        for row in batch.rows:
            if isinstance(row, BadRow):
                batch.bad_rows.append(row)
                continue
            ticket_id = sanitize_text(row.fields["id"])
            previous = batch.tickets.get(ticket_id) or stored.get(ticket_id)
            try:
                ticket, protection = merge_row(
                    connection, self._file, row, previous, removal_by_id.get(ticket_id)
                )
                if protection:
                    batch.protected_counts[protection] += 1
                if ticket is None:
                    continue
                # The vector in the file was computed from the text before its redaction.
                has_vector = row.vector is not None and not protection
                vector = self._validate_vector(row.vector) if has_vector else None
                validated[ticket_id] = ticket.to_validated_row()
            except InputError as error:
                batch.bad_rows.append(BadRow(row.location, str(error).removesuffix(".")))
                continue
            if vector is not None:
                batch.vectors[ticket_id] = vector
            elif ticket_id in batch.vectors and _get_text(vars(previous)) != _get_text(vars(ticket)):
                del batch.vectors[ticket_id]
            batch.tickets[ticket_id] = ticket
        return validated

    def _validate_vector(self, values: list[Any]) -> Vectors:
        vector = normalize_vectors(values)
        if vector.ndim != 1:
            raise InputError("its vector is not a list of numbers")
        self._model.check_size(vector)
        return vector


def learn_boilerplate(engine: Engine, file: TicketFile) -> None:
    """Learn boilerplate from `file` before it is stored, if it enlarges the collection by half or more."""

    def iterate_sample(connection: Connection) -> Iterator[dict[str, Any]]:
        for rows in _split_into_batches(file):
            row_by_id = {sanitize_text(row.fields["id"]): row for row in rows if isinstance(row, Row)}
            for ticket_id in learning.select_sample_ids(connection, row_by_id, file.row_count):
                with suppress(InputError):  # reported when the row is stored
                    yield file.parser.build_ticket(row_by_id[ticket_id]).to_validated_row()

    with connect_autocommit(engine) as connection:
        stored_count = bulk_import.get_counted_ticket_count(connection)
        if file.row_count >= max(1.5 * stored_count, learning.MIN_TICKET_COUNT):
            learning.learn_boilerplate(connection, iterate_sample(connection), file.row_count)
            QueueRepository(connection).reindex_all()


def refresh_statistics(engine: Engine, written_count: int) -> None:
    """Refresh the ranking statistics, and vacuum if `written_count` exceeds a tenth of the collection."""

    def vacuum_tables() -> None:
        with connect_autocommit(engine) as connection:
            bulk_import.vacuum_tables(connection)

    with connect_autocommit(engine) as connection:
        is_large = written_count > bulk_import.get_counted_ticket_count(connection) / 10
    with ThreadPoolExecutor(1) as pool:
        vacuum = pool.submit(vacuum_tables) if is_large and written_count >= MIN_VACUUM_ROWS else None
        with connect_autocommit(engine) as connection, Session(connection) as session:
            TicketRepository(session).refresh_statistics(force=is_large)
            QueueRepository(connection).reindex_all()
    if vacuum:
        vacuum.result()


def _save_batch(repository: TicketRepository, batch: Batch) -> None:
    bulk_import.begin_import(get_connection(repository.session))
    # With `defer`, the repository neither embeds nor refreshes statistics.
    if batch.vectors:
        tickets = [batch.tickets[ticket_id] for ticket_id in batch.vectors]
        saved = repository.save_all(tickets, np.stack(list(batch.vectors.values())), defer=True)
        batch.embedded_count = saved.embedded
    remaining_ids = batch.changed_ids - batch.vectors.keys()
    repository.save_all([batch.tickets[ticket_id] for ticket_id in remaining_ids], defer=True)


def _split_into_batches(rows: Iterable[Row | BadRow]) -> Iterator[list[Row | BadRow]]:
    batch: list[Row | BadRow] = []
    character_count = 0
    for row in rows:
        batch.append(row)
        if isinstance(row, Row):
            character_count += sum(
                len(str(value)) for value in (*row.fields.values(), *row.attributes.values())
            )
        if len(batch) == MAX_BATCH_ROWS or character_count > MAX_BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def _get_ids(rows: list[Row | BadRow]) -> set[str]:
    return {sanitize_text(row.fields["id"]) for row in rows if isinstance(row, Row)}


def _get_text(fields: dict[str, Any]) -> tuple[str | None, str | None]:
    return fields.get("title"), fields.get("description")


def _is_unchanged(new: dict[str, Any], old: dict[str, Any]) -> bool:
    # Attributes are also compared as JSON, because 1 == True in Python.
    return new == old and len({json.dumps(each["attributes"], sort_keys=True) for each in (new, old)}) == 1
