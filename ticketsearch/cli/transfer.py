"""`ticketsearch import` and `ticketsearch export`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
lazy from sqlalchemy import Engine

from ticketsearch.cli.output import print_message
from ticketsearch.errors import InputError
lazy from ticketsearch import exporting, importing
lazy from ticketsearch.cli.import_progress import ImportReporter
lazy from ticketsearch.database.engines import connect

EXIT_INVALID_ROWS = 3


def import_files(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="CSV, TSV, Excel, JSON, JSON Lines or XML; - is standard input."),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the file is read, with a few tickets. Store nothing.")
    ] = False,
    defer: Annotated[bool, typer.Option("--defer", help="Leave embedding to `ticketsearch worker`.")] = False,
    id_prefix: Annotated[
        str | None,
        typer.Option(metavar="PREFIX", help="Prefix every id, to separate two systems. Remembered."),
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Update a ticket even if its title differs and no creation time matches."
        ),
    ] = False,
    restore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="Apply this ticket's row even if it was deleted, edited or is newer; '*' for all.",
        ),
    ] = None,
    include_restricted: Annotated[
        bool,
        typer.Option(
            "--include-restricted", help="Also import private tickets, and comments restricted to a role."
        ),
    ] = False,
    mappings: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="FIELD=COLUMN",
            help="A field's column; FIELD= for none. Remembered.",
        ),
    ] = None,
    solved_statuses: Annotated[
        list[str] | None,
        typer.Option("--solved", metavar="WORD", help="A status that means solved. Remembered."),
    ] = None,
    open_statuses: Annotated[
        list[str] | None, typer.Option("--open", metavar="WORD", help="A status that means open. Remembered.")
    ] = None,
    rejected_statuses: Annotated[
        list[str] | None,
        typer.Option("--rejected", metavar="WORD", help="A status that means closed unsolved. Remembered."),
    ] = None,
    default_status: Annotated[
        Literal["solved", "open", "rejected"] | None, typer.Option(help="For rows that have no status.")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="How to read 03/04/25. Remembered.")
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="For times without a zone, such as Europe/Budapest. Remembered."),
    ] = None,
    make_ids: Annotated[
        bool,
        typer.Option("--make-ids", help="For a sheet without ids: make them from day and text. Remembered."),
    ] = False,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Override the detected encoding.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read only this sheet of a workbook.")
    ] = None,
    ignore_vectors: Annotated[
        bool, typer.Option("--ignore-vectors", help="Ignore a `vector` or `embedding` column.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Drop the options remembered for these headers.")
    ] = False,
) -> None:
    """Add or update tickets from a helpdesk's export.

    Run it again to resume an interrupted import. The exit status is 3 if some rows were left out.
    """
    options = importing.ImportOptions(
        columns=dict(map(_parse_mapping, mappings or [])),
        statuses=_build_status_map(solved=solved_statuses, open=open_statuses, rejected=rejected_statuses),
        default_status=default_status,
        date_order=date_order,
        timezone=timezone,
        id_prefix=id_prefix,
        make_ids=make_ids,
        encoding=encoding,
        sheet=sheet,
        overwrite=overwrite,
        restore=restore or (),
        include_restricted=include_restricted,
        forget=forget,
        ignore_vectors=ignore_vectors,
        defer=defer,
        dry_run=dry_run,
    )
    with _open_engine() as engine, ImportReporter(options) as reporter:
        result = importing.import_files(engine, files, options, reporter)
    reporter.print_summary(result)
    if result.left_out:
        raise typer.Exit(EXIT_INVALID_ROWS)


def export(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write to FILE instead of standard output."),
    ] = None,
    output_format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option("--format", help="JSON Lines, unless FILE ends in .csv.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Include this model's vectors. Default: an external model's."),
    ] = None,
) -> None:
    """Print every ticket, in a form that `import` reads back without loss."""
    as_csv = output_format == "csv" or (
        output_format is None and output is not None and output.suffix.lower() == ".csv"
    )
    write = exporting.write_csv if as_csv else exporting.write_json_lines
    with _open_engine() as engine, exporting.open_snapshot(engine, model) as snapshot:
        if snapshot.model_name:
            print_message(f"Including vectors; import them with TICKETSEARCH_MODEL={snapshot.model_name}.")
        for name in snapshot.omitted_model_names:
            print_message(f"To keep the vectors of {name}, export again with --model {name}.")
        if output is None:
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
            write(snapshot, sys.stdout)
            return
        # Excel recognises UTF-8 only by its byte-order mark.
        with exporting.open_atomic(output, "utf-8-sig" if as_csv else "utf-8") as file:
            ticket_count = write(snapshot, file)
    print_message(f"Wrote {ticket_count:,} ticket{'s' * (ticket_count != 1)} to {output}.")


@contextmanager
def _open_engine() -> Iterator[Engine]:
    engine = connect()
    try:
        yield engine
    finally:
        engine.dispose()


def _parse_mapping(mapping: str) -> tuple[str, str]:
    name, separator, column = mapping.partition("=")
    if not separator:
        raise InputError(
            f"--map must have the form FIELD=COLUMN, such as title=Subject; got {mapping!r:.60}."
        )
    return name.strip().lower(), column.strip()


def _build_status_map(**names_by_status: list[str] | None) -> dict[str, str]:
    statuses: dict[str, str] = {}
    for status, words in names_by_status.items():
        for word in words or []:
            if statuses.setdefault(word, status) != status:
                raise InputError(f"The status {word!r:.60} cannot mean both {statuses[word]} and {status}.")
    return statuses
