"""Learning boilerplate from tickets that are about to be written, so that each is indexed only once."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ARRAY, Connection, Text, select

from ticketsearch.database import functions
from ticketsearch.database.statements import execute_statement

# Fewer tickets show no boilerplate.
MIN_TICKET_COUNT = 10
MAX_SAMPLE_CHARACTERS = 16_000_000
SAMPLE_FIELDS = ("id", "title", "description", "resolution", "category")


def select_sample_ids(connection: Connection, ids: Iterable[str], pending_count: int) -> list[str]:
    """Return those of `ids` to learn from; none if `pending_count` tickets add little to the collection."""
    sample = functions.call_function(
        "sample_pending_tickets", functions.bind_text_array(ids), pending_count, returns=ARRAY(Text)
    )
    return list(execute_statement(connection, select(sample)).scalar_one())


def learn_boilerplate(connection: Connection, sample: Iterable[dict[str, Any]], pending_count: int) -> None:
    """Learn from `sample`, the validated rows for `select_sample_ids`, up to MAX_SAMPLE_CHARACTERS."""
    json_objects, character_count = [], 0
    for row in sample:
        json_objects.append(json.dumps({name: row[name] for name in SAMPLE_FIELDS}, ensure_ascii=False))
        if (character_count := character_count + len(json_objects[-1])) > MAX_SAMPLE_CHARACTERS:
            break
    if json_objects:
        rows = functions.bind_json_text(f"[{','.join(json_objects)}]")
        learn = functions.call_function("learn_from_pending_tickets", rows, pending_count)
        execute_statement(connection, select(learn))
