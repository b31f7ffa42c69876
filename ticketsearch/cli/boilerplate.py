"""The command that lists boilerplate and edits the patterns for it."""

from typing import Annotated

from typer import Option

from ticketsearch.cli.common import Json
from ticketsearch.cli.output import print_message
from ticketsearch.text.escaping import format_json, format_single_line
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.database.migration_runner import connect_checked
lazy from ticketsearch.repositories import boilerplate
lazy from ticketsearch.repositories.queue import QueueRepository


def list_boilerplate(
    add: Annotated[
        str | None, Option(metavar="PATTERN", help="Also leave out what this regular expression matches.")
    ] = None,
    remove: Annotated[str | None, Option(metavar="PATTERN", help="Remove an added pattern.")] = None,
    as_json: Json = False,
) -> None:
    """List the text that searches leave out: signatures, form labels, closing notes."""
    with connect_checked(connect()) as connection:
        if add is not None:
            boilerplate.add_pattern(connection, add)
        if remove is not None:
            boilerplate.remove_pattern(connection, remove)
        if (add, remove) != (None, None):
            QueueRepository(connection).reindex_all()
            print_message(
                "The patterns are changed; `ticketsearch worker` embeds the affected tickets again."
            )
            return
        entries = boilerplate.list_boilerplate(connection)
    if as_json:
        print(format_json([entry._asdict() for entry in entries], indent=2))
        return
    if not entries:
        print_message("No boilerplate was found.")
    for entry in entries:
        print(f"{entry.ticket_count:>6,}  {entry.kind:<12}  {format_single_line(entry.content, 200)}")
