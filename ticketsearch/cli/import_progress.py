"""Terminal output of `ticketsearch import`: messages, progress bar and summary."""

import sys
import time
from collections import Counter
from datetime import UTC, timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from ticketsearch.cli.output import print_message
from ticketsearch.importing.importer import ImportResult, Listener
from ticketsearch.importing.options import ImportOptions
from ticketsearch.models.ticket import Ticket
from ticketsearch.text.escaping import escape_control_characters, format_single_line
from ticketsearch.text.markup import render_markup
from ticketsearch.text.records import BadRow

LOG_INTERVAL_SECONDS = 10  # between progress lines when standard error is not a terminal
MAX_ROWS_PER_REASON = 20
PROTECTION_MESSAGES = {
    "outdated": "Skipped rows that are older than the stored ticket: {:,}. --restore ID applies one.",
    "deleted": "Skipped tickets that were deleted here: {:,}. --restore ID brings one back.",
    "redacted": "Tickets that keep a field that was redacted or edited here: {:,}. --restore ID replaces it.",
}


class ImportReporter(Listener):
    """Prints messages to standard error. In a dry run, the column report goes to standard output."""

    def __init__(self, options: ImportOptions) -> None:
        self._options = options
        self._reason_counts: Counter[int] = Counter()
        self._suppressed_count = 0
        self._is_embedding = False
        self._last_log_time = time.monotonic()
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.completed:,} of {task.total:,} {task.description},"),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            refresh_per_second=2,
            speed_estimate_period=120,  # seconds; one batch can take 15 s on a slow machine
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=0, visible=False)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if self._suppressed_count:
            print_message(
                f"{self._suppressed_count:,} more rows are left out for the same reasons; "
                "--dry-run lists them all."
            )
        if exception_type is KeyboardInterrupt and not self._options.dry_run:
            print_message("Committed batches are kept. Run the same command again to resume.")

    def note(self, line: str) -> None:
        if self._options.dry_run:
            print(escape_control_characters(line), flush=True)
        else:
            print_message(line)

    def sample(self, ticket: Ticket) -> None:
        created = f"{ticket.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if ticket.created_at else None
        fields = [ticket.id, ticket.status, created, ticket.category]
        if ticket.attributes.get("resolution_internal") is True:
            fields.insert(2, "solution from an internal note")
        self.note("\n  " + format_single_line(" · ".join(filter(None, fields)), 100))
        for name in ("title", "description", "resolution"):
            if text := getattr(ticket, name):
                self.note(f"    {name:<12} {format_single_line(render_markup(text[:20_000]), 90)}")

    def bad_row(self, file: str, row: BadRow) -> None:
        reason_bucket = hash(row.reason) % 65_536  # bounds the memory for distinct reasons
        self._reason_counts[reason_bucket] += 1
        if self._options.dry_run or self._reason_counts[reason_bucket] <= MAX_ROWS_PER_REASON:
            print_message(format_single_line(f"{file}, {row.place} is left out: {row.reason}."))
        else:
            self._suppressed_count += 1

    def progress(self, done: int, total: int) -> None:
        self._show_progress("rows", done, total)

    def embedding_progress(self, done: int, total: int) -> None:
        if not self._is_embedding:
            self._is_embedding = True
            print_message(
                "All tickets are stored, and keywords find them now. "
                f"Embedding {total:,}, solved and newest first."
            )
        self._show_progress("tickets embedded", done, total)

    def _show_progress(self, unit: str, done: int, total: int) -> None:
        if not done:
            self._bar.reset(self._task, description=unit)
            self._bar.advance(self._task, 0)  # the first sample of the speed estimate
        self._bar.update(self._task, completed=done, total=total, visible=done < total, refresh=done == total)
        if (
            self._bar.disable
            and done < total
            and time.monotonic() > self._last_log_time + LOG_INTERVAL_SECONDS
        ):
            remaining_seconds = self._bar.tasks[0].time_remaining
            if remaining_seconds is not None:
                print_message(f"{done:,} of {total:,} {unit}, {timedelta(seconds=remaining_seconds)} left")
                self._last_log_time = time.monotonic()

    def print_summary(self, result: ImportResult) -> None:
        for protection, count in result.protected.items():
            print_message(PROTECTION_MESSAGES[protection].format(count))
        counts = f"{result.added:,} added, {result.updated:,} updated, {result.unchanged:,} unchanged"
        if result.left_out:
            counts += f"; {result.left_out:,} row{'s' * (result.left_out != 1)} left out"
        if self._options.dry_run:
            print(f"\nThis was a dry run. Tickets would be: {counts}.")
            return
        print(f"Tickets: {counts}.")
        if result.without_vector:
            condition = "`ticketsearch worker` embeds them" if self._options.defer else "they get one"
            print_message(
                f"Without a vector: {result.without_vector:,}. Only keywords find them until {condition}."
            )
