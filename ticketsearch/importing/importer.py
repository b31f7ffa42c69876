"""Run an import: validate and store each file, then embed the tickets."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from ticketsearch.database import migration_runner
from ticketsearch.database.statements import connect_autocommit
from ticketsearch.errors import InputError, ModelError
from ticketsearch.importing.columns import format_names
from ticketsearch.importing.identity_checks import check_identities
from ticketsearch.importing.merging import Protection
from ticketsearch.importing.options import ImportOptions
from ticketsearch.importing.reader import TicketFile
from ticketsearch.importing.storing import Batch, BatchWriter, learn_boilerplate, refresh_statistics
from ticketsearch.importing.withdrawals import delete_withdrawn_tickets
from ticketsearch.models.ticket import Ticket
from ticketsearch.repositories import bulk_import, embedding_models, import_mappings
from ticketsearch.repositories.embedding_models import Model, PendingModel, get_stored_model
from ticketsearch.repositories.masking import mask_tickets
from ticketsearch.repositories.queue import QueueRepository
from ticketsearch.settings import get_setting
from ticketsearch.text.records import BadRow
from ticketsearch.worker import Worker

MAX_REPORTED_BAD_ROWS = 1000
DRY_RUN_SAMPLE_SIZE = 3
EMBEDDING_LEASE = timedelta(seconds=30)  # after a kill, the next import waits this long for the last batch

type FilePath = str | os.PathLike[str]


@dataclass
class ImportResult:
    """The numbers of tickets added, updated and unchanged, and of invalid rows (`left_out`)."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    embedded: int = 0  # tickets that received a new vector
    without_vector: int = 0
    left_out: int = 0
    # Rows that were not applied, or not fully: "outdated", "deleted" and "redacted".
    protected: Counter[Protection] = field(default_factory=Counter)
    bad_rows: list[tuple[str, BadRow]] = field(default_factory=list)  # the first 1,000, with the file name
    excluded: int = 0  # tickets that the export flags as restricted or deleted
    excluded_comments: int = 0  # restricted comments


class Listener:
    """Callbacks of an import, always called in the caller's thread. Each does nothing unless overridden."""

    def note(self, line: str) -> None:
        """Receive one `line` of the report on how a file is parsed."""

    def sample(self, ticket: Ticket) -> None:
        """Receive one of a file's first tickets, in a dry run."""

    def bad_row(self, file: str, row: BadRow) -> None:
        """Receive an invalid `row` of the file named `file`."""

    def progress(self, done: int, total: int) -> None:
        """Receive the number of processed rows, `done`, out of the current file's `total`."""

    def embedding_progress(self, done: int, total: int) -> None:
        """Receive the number of embedded tickets, `done`, out of `total`, after every file is stored."""


def import_files(
    engine: Engine,
    files: FilePath | Iterable[FilePath],
    options: ImportOptions | None = None,
    listener: Listener | None = None,
) -> ImportResult:
    """Add or update tickets from helpdesk exports, committing each batch. Call it again to resume.

    Every file is stored before the model runs, so keywords find all tickets early.

    Args:
        engine: The database. Up to five of its connections are used.
        files: One path or several; "-" is standard input.
        options: The options of `ticketsearch import`.
        listener: Receives the column report, invalid rows and progress.

    Raises:
        InputError: A file cannot be parsed. None of its rows is stored; earlier files are.
        ModelError: The model failed. Raised after every ticket is stored and queued for embedding.
    """
    job = _ImportJob(engine, options or ImportOptions(), listener or Listener())
    try:
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            with _spool_pipe(file) as (path, name):
                job.import_file(path, name)
    except InputError:
        job.refresh_statistics()  # for the earlier files
        raise
    job.refresh_statistics()
    if job.result.without_vector and not (job.options.defer or job.options.dry_run):
        job.embed_tickets()
    return job.result


class _ImportJob:
    def __init__(self, engine: Engine, options: ImportOptions, listener: Listener) -> None:
        self.engine, self.options, self.listener = engine, options, listener
        self.result = ImportResult()
        with connect_autocommit(engine) as connection:
            migration_runner.check_revision(connection)

    def import_file(self, path: Path, name: str) -> None:
        file = TicketFile(path, self.options, self._load_saved_options, name)
        for line in file.describe_layout():
            self.listener.note(line)
        model = self._resolve_model(file)
        self._validate_file(file)
        if not self.options.dry_run:
            self._save_options(file)
            learn_boilerplate(self.engine, file)

        processed_count = 0
        remaining_samples = DRY_RUN_SAMPLE_SIZE if self.options.dry_run else 0
        self.listener.progress(0, file.row_count)
        with closing(BatchWriter(self.engine, file, model).write_batches()) as batches:
            for batch in batches:
                self._record_batch(name, batch)
                if samples := list(batch.tickets.values())[:remaining_samples]:
                    with Session(self.engine) as session:
                        for ticket in mask_tickets(session, samples):
                            self.listener.sample(ticket)
                    remaining_samples -= len(samples)
                processed_count += len(batch.rows)
                self.listener.progress(processed_count, file.row_count)
        self.listener.progress(file.row_count, file.row_count)
        for line in file.summarize_rows():
            self.listener.note(line)
        self._apply_exclusions(file)

    def refresh_statistics(self) -> None:
        result = self.result
        if not self.options.dry_run and (result.added or result.updated or result.unchanged):
            refresh_statistics(self.engine, max(result.added + result.updated, result.embedded))

    def embed_tickets(self) -> None:
        """Embed the queue of the database's model, which may include tickets from other sources."""
        with connect_autocommit(self.engine) as connection:
            model = embedding_models.resolve_model(connection)
        if not model.embeds:
            return
        queued_count = self._count_queued_tickets(model)
        claimed_count = 0

        def report_progress(batch_size: int) -> None:
            nonlocal claimed_count
            claimed_count = min(claimed_count + batch_size, queued_count)
            self.listener.embedding_progress(claimed_count, queued_count)

        report_progress(0)
        failure = None
        try:
            Worker(self.engine, lease=EMBEDDING_LEASE).drain(model.name, report_progress)
        except ModelError as error:
            failure = error
        report_progress(queued_count)
        remaining_count = self._count_queued_tickets(model)
        self.result.embedded += max(queued_count - remaining_count, 0)
        self.result.without_vector = min(self.result.without_vector, remaining_count)
        if failure or self._count_queued_tickets(model, only_failed=True):
            raise ModelError(
                f"{failure or 'The model failed on some tickets; see the view ticketsearch.queue.'} "
                f"The tickets are stored, and {remaining_count:,} wait for a vector: "
                "import again, or run `ticketsearch worker`."
            ) from failure

    def _count_queued_tickets(self, model: Model | PendingModel, only_failed: bool = False) -> int:
        with connect_autocommit(self.engine) as connection:
            return QueueRepository(connection).count_items(get_stored_model(model), only_failed)

    def _apply_exclusions(self, file: TicketFile) -> None:
        event_counts = file.parser.event_counts
        self.result.excluded += event_counts["restricted"] + event_counts["deleted"]
        self.result.excluded_comments += event_counts["restricted_comment"]
        if ids := delete_withdrawn_tickets(self.engine, file):
            verb = "Would delete" if self.options.dry_run else "Deleted"
            self.listener.note(
                f"  {verb} stored tickets that are now deleted or restricted: "
                f"{len(ids):,} ({format_names(ids)})."
            )

    def _record_batch(self, file_name: str, batch: Batch) -> None:
        result = self.result
        result.added += batch.added_count
        result.updated += batch.updated_count
        result.unchanged += len(batch.tickets) - batch.added_count - batch.updated_count
        result.protected += batch.protected_counts
        result.embedded += batch.embedded_count
        result.without_vector += batch.unembedded_count
        result.left_out += len(batch.bad_rows)
        for row in batch.bad_rows:
            self.listener.bad_row(file_name, row)
            if len(result.bad_rows) < MAX_REPORTED_BAD_ROWS:
                result.bad_rows.append((file_name, row))

    def _resolve_model(self, file: TicketFile) -> Model | PendingModel:
        with connect_autocommit(self.engine) as connection:
            model = embedding_models.resolve_model(connection, own_vectors=file.has_vectors)
        # Vectors of another model can have the same dimensions, and would corrupt every ranking.
        if file.has_vectors and model.embeds and not get_setting("MODEL"):
            raise InputError(
                f"{file.name} contains vectors, and the database's model is {model.name}. Name the model "
                "that produced them in TICKETSEARCH_MODEL (external:NAME:DIMENSIONS), "
                "or add --ignore-vectors."
            )
        return model

    def _validate_file(self, file: TicketFile) -> None:
        with connect_autocommit(self.engine) as connection:
            if bulk_import.has_tickets(connection):
                check_identities(connection, file, self.options)
            elif file.row_count and (message := file.parser.missing_column_message):
                raise InputError(f"{file.name}: {message}.")

    def _load_saved_options(self, header_digest: str) -> dict[str, Any]:
        with connect_autocommit(self.engine) as connection:
            return import_mappings.get_mapping(connection, header_digest)

    def _save_options(self, file: TicketFile) -> None:
        if (
            options := file.options.build_saved_options(file.saved_options)
        ) != file.saved_options or self.options.forget:
            with connect_autocommit(self.engine) as connection:
                import_mappings.save_mapping(connection, file.header_digest, options)


@contextmanager
def _spool_pipe(file: FilePath) -> Iterator[tuple[Path, str]]:
    """Provide a seekable path and a display name for `file`. A pipe is copied to a temporary file."""
    path = Path(file)
    if file != "-" and not path.is_fifo():
        yield path, str(file)
        return
    name = "standard input" if file == "-" else str(file)
    with tempfile.TemporaryDirectory(prefix="ticketsearch-") as directory:
        copy_path = Path(directory, "copy")
        try:
            with (
                nullcontext(sys.stdin.buffer) if file == "-" else path.open("rb") as pipe,
                copy_path.open("wb") as copy,
            ):
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            raise InputError(
                f"{name} cannot be copied to the temporary directory: {error.strerror}."
            ) from None
        yield copy_path, name
