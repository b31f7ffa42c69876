"""Export tickets in formats that `ticketsearch import` reads without loss."""

import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from ticketsearch.database.statements import translate_errors
from ticketsearch.errors import InputError
from ticketsearch.models.ticket import FIELDS
from ticketsearch.repositories import bulk_import, embedding_models
from ticketsearch.repositories.embedding_models import Model
from ticketsearch.repositories.tickets import PAGE_SIZE, TicketRepository, get_connection
from ticketsearch.text.csv_escaping import escape_formula
from ticketsearch.text.escaping import escape_control_characters, format_json


class Snapshot(NamedTuple):
    """Tickets as dicts. With a `model_name`, those that have a vector of that model include it."""

    rows: Iterable[dict[str, Any]]
    model_name: str | None = None
    omitted_model_names: Iterable[str] = ()  # the other external models


@contextmanager
def open_snapshot(engine: Engine, model_name: str | None = None) -> Iterator[Snapshot]:
    """Provide all tickets of one database snapshot, ordered by id.

    Args:
        engine: The database.
        model_name: The model whose vectors to include. The default is an external model, the active one
            first, because ticketsearch cannot compute its vectors again.

    Raises:
        ModelError: The database has no model `model_name`.
    """
    with translate_errors(), Session(engine) as session:
        session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        connection = get_connection(session)  # raises SchemaError before any output is written
        external_models = [each for each in embedding_models.list_models(connection) if not each.embeds]
        model = next(iter(external_models), None)
        if model_name is not None:
            requested_model = embedding_models.resolve_model(connection, model_name)
            model = requested_model if isinstance(requested_model, Model) else None
        omitted_names = [each.name for each in external_models if each != model]
        yield Snapshot(_read_rows(session, model), model.name if model else None, omitted_names)


def _read_rows(session: Session, model: Model | None) -> Iterator[dict[str, Any]]:
    for page in batched(TicketRepository(session).all(), PAGE_SIZE, strict=False):
        ids = [ticket.id for ticket in page]
        vectors = bulk_import.get_vectors(get_connection(session), ids, model.id) if model else {}
        for ticket in page:
            yield ticket.to_dict() | ({"vector": vectors[ticket.id]} if ticket.id in vectors else {})


@contextmanager
def open_atomic(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a temporary file in `encoding` that replaces `path` when the block succeeds.

    Raises InputError if `path` cannot be written.
    """
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("w", encoding=encoding, newline="") as file:
                yield file
            return
        target = path.resolve()
        temporary_path = target.with_name(f"{target.name}.{os.getpid()}.partial")
        try:
            with temporary_path.open("x", encoding=encoding, newline="") as file:
                if target.exists():
                    temporary_path.chmod(target.stat().st_mode)
                yield file
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def write_json_lines(snapshot: Snapshot, file: TextIO) -> int:
    """Write `snapshot` to `file`, one JSON object per line, and return the number of tickets."""
    ticket_count = 0
    for row in snapshot.rows:
        file.write(format_json(row) + "\n")
        ticket_count += 1
    return ticket_count


def write_csv(snapshot: Snapshot, file: TextIO) -> int:
    """Write `snapshot` as CSV to a `file` opened with `newline=""`, and return the number of tickets."""
    columns = (*FIELDS, "vector") if snapshot.model_name else FIELDS
    writer = csv.writer(file, quoting=csv.QUOTE_NOTNULL)  # "" is empty text; an unquoted empty cell is null
    csv.writer(file).writerow(columns)
    escape_controls = escape_control_characters if file.isatty() else str
    ticket_count = 0
    for row in snapshot.rows:
        values = (row.get(name) for name in columns)
        cells = (
            json.dumps(each, ensure_ascii=False) if isinstance(each, dict | list) else each for each in values
        )
        writer.writerow(cell and escape_controls(escape_formula(cell)) for cell in cells)
        ticket_count += 1
    return ticket_count
