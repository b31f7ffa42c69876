"""Open JSON and JSON Lines exports."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from ticketsearch.importing.envelopes import EnvelopeReader
from ticketsearch.importing.source import Source
from ticketsearch.importing.vocabulary import HINTS
from ticketsearch.text.folding import fold_name
from ticketsearch.text.json_records import read_json_records
from ticketsearch.text.records import BadRow, Record


def open_json(path: Path, encoding: str, head: str) -> Source:
    """Open a JSON or JSON Lines file whose decoded text starts with `head`."""
    envelopes = EnvelopeReader()

    def read_records() -> Generator[Record | BadRow]:
        for record in read_json_records(path, encoding, head, envelopes.find_payload_key):
            if isinstance(record, Record):
                record = Record(record.location, envelopes.flatten_ticket(record.values))
            yield record

    with closing(read_records()) as records:
        keys = next((record.values for record in records if isinstance(record, Record)), {})
    # Saved options are looked up by the headers, which therefore must not depend on display names.
    original_keys = {name: key for key, name in envelopes.display_names.items()}
    headers = [original_keys.get(key, key) for key in keys if fold_name(key) not in HINTS["pull_request"]]
    return Source(
        "JSON",
        headers,
        read_records,
        has_nulls=True,
        pagination=envelopes.pagination,
        display_names=envelopes.display_names,
    )
