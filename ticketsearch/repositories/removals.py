"""The record of deleted tickets and redacted text, which a trigger writes."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Text, literal, select
from sqlalchemy.dialects.postgresql import JSONB

from ticketsearch.database.functions import call_function, call_table_function, match_any
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import Removal


def get_removals(connection: Connection, ids: Iterable[str]) -> dict[str, Removal]:
    """Return the records of those of `ids` that have one, by id."""
    rows = execute_statement(connection, select(Removal).where(match_any(Removal.ticket_id, ids)))
    return {row["ticket_id"]: Removal(**row) for row in rows.mappings()}


def find_redacted_fields(
    connection: Connection, removal: Removal, stored_fields: dict[str, Any], new_fields: dict[str, Any]
) -> set[str]:
    """Return the keys of `new_fields` whose values would bring back text that `removal` records."""
    if not removal.phrase_checksums or stored_fields == new_fields:
        return set()
    added = call_table_function(
        "list_added_phrases",
        literal(stored_fields, JSONB),
        literal(new_fields, JSONB),
        field=Text,
        phrase=Text,
    )
    is_removed = call_function("compute_phrase_checksum", added.c.phrase).in_(removal.phrase_checksums)
    return set(execute_statement(connection, select(added.c.field).where(is_removed)).scalars())
