"""Read queries and relevance labels from files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path
from typing import Any

from ticketsearch.errors import InputError
from ticketsearch.repositories.labels import MAX_RELEVANCE, Query
from ticketsearch.text.dates import DateOrderEvidence, parse_datetime, resolve_date_order
from ticketsearch.text.decoding import detect_encoding
from ticketsearch.text.folding import fold_name
from ticketsearch.text.json_records import JSON_SUFFIXES, find_only_array_key, read_json_records
from ticketsearch.text.records import BadRow, Record, format_scalar

MAX_FILE_BYTES = 200_000_000

_QUERY_COLUMNS = {
    "id": ("id", "qid", "queryid", "azonosito"),
    "text": ("text", "query", "question", "kerdes", "szoveg"),
    "created_at": ("createdat", "created", "date", "datum"),
    "ticket_id": ("ticketid", "ticket", "jegy"),
}
_LABEL_COLUMNS = {
    "query": ("queryid", "query", "qid", "topic", "kerdes"),
    "ticket": ("ticketid", "ticket", "docid", "doc", "docno", "corpusid", "jegy"),
    "relevance": ("relevance", "relevant", "rel", "score", "label", "relevancia"),
}
_SEPARATORS = "\t,;|"
_ID = re.compile(r"\S*[0-9]\S*")
_INTEGER = re.compile(r"([+-]?[0-9]{1,9})(?:[.,]0+)?(?:[eE]\+?0+)?")

_MAX_HEADER_LINE = 20


def read_queries(path: str | Path) -> list[Query]:
    """Read the queries in the file at `path`.

    It may be JSON, JSON Lines, a table with a `text` column, or lines of one query each, with or without
    a leading id and tab. Raises InputError if it is unreadable, invalid or empty.
    """
    with _read_text(Path(path)) as (text, encoding):
        if text.lstrip().startswith(("{", "[{", "[\n")) or Path(path).suffix.lower() in JSON_SUFFIXES:
            records = _parse_json(Path(path), encoding, text)
        elif (table := _parse_table(text, _QUERY_COLUMNS, {"text"})) is not None:
            records = table
        else:
            records = _parse_query_lines(text)
        date_order = _detect_date_order(records)
        queries: dict[str, Query] = {}
        for location, values in records:
            if not (query_text := values.get("text", "").strip()):
                raise InputError(f"{location} has no text")
            query_id = values.get("id", "").strip() or Query.of(query_text).id
            created_at = parse_datetime(values.get("created_at", ""), date_order, UTC)
            query = Query(query_id, query_text, created_at, values.get("ticket_id") or None)
            if queries.setdefault(query_id, query).text.split() != query_text.split():
                raise InputError(f"{location} gives the id {query_id!r:.60} to a second query")
        if not queries:
            raise InputError("it has no queries")
        return list(queries.values())


def read_qrels(path: str | Path) -> dict[str, dict[str, int]]:
    """Read the relevance labels in the file at `path`, as {query id: {ticket id: relevance}}.

    It may have those three columns, with or without a header, or TREC's four.
    Raises InputError if it is unreadable, invalid, contradictory or empty.
    """
    with _read_text(Path(path)) as (text, _):
        records = _parse_table(text, _LABEL_COLUMNS, set(_LABEL_COLUMNS))
        qrels: dict[str, dict[str, int]] = {}
        for location, values in _parse_headerless_labels(text) if records is None else records:
            number = _INTEGER.fullmatch(values.get("relevance", ""))
            if (
                not (number and values.get("query") and values.get("ticket"))
                or int(number[1]) > MAX_RELEVANCE
            ):
                raise InputError(
                    f"{location} is not a query's id, a ticket's id and a relevance such as 0 or 1"
                )
            relevance = int(number[1])
            if qrels.setdefault(values["query"], {}).setdefault(values["ticket"], relevance) != relevance:
                raise InputError(f"{location} contradicts an earlier label of the same query and ticket")
        if not qrels:
            raise InputError("it has no rows of a query's id, a ticket's id and a relevance")
        return qrels


@contextmanager
def _read_text(path: Path) -> Iterator[tuple[str, str]]:
    """Provide the text and encoding of `path`, and prefix the block's errors with the path."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        try:
            encoding = detect_encoding(path)
        except InputError:
            raise InputError("it is not text; save it as CSV") from None
        yield path.read_text(encoding).replace("\ufeff", ""), encoding
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (InputError, UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from None


def _get_field(name: str, columns: dict[str, tuple[str, ...]]) -> str | None:
    return next((field for field, names in columns.items() if fold_name(name[:100]) in names), None)


def _map_fields(values: Iterable[tuple[str, Any]], columns: dict[str, tuple[str, ...]]) -> dict[str, str]:
    return {field: format_scalar(value) for name, value in values if (field := _get_field(name, columns))}


def _parse_json(path: Path, encoding: str, text: str) -> list[Record]:
    records = []
    for record in read_json_records(path, encoding, text.lstrip(), _find_payload_key):
        if isinstance(record, BadRow):
            raise InputError(f"{record.place}: {record.reason}")
        scalars = [(key, value) for key, value in record.values.items() if not isinstance(value, dict | list)]
        records.append(Record(record.location, _map_fields(scalars, _QUERY_COLUMNS)))
    return records


def _find_payload_key(value: dict[str, Any], is_root: bool) -> str | None:
    is_query = any(_get_field(key, _QUERY_COLUMNS) == "text" for key in value)
    return None if is_query else find_only_array_key(value)


def _parse_query_lines(text: str) -> list[Record]:
    lines = {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    names = ("id", "text") if all("\t" in line for line in lines.values()) else ("text",)
    return [
        Record(f"line {number}", dict(zip(names, line.split("\t", len(names) - 1), strict=True)))
        for number, line in lines.items()
    ]


def _detect_date_order(records: list[Record]) -> str | None:
    evidence = DateOrderEvidence()
    for record in records:
        evidence.add_date(record.values.get("created_at", ""))
    try:
        return resolve_date_order("created_at", {"created_at": evidence}, None)
    except InputError:
        raise InputError("its dates could be day first or month first; write them as 2026-03-01") from None


def _iter_rows(text: str, separator: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield f"line {reader.line_num}", cells


def _parse_table(
    text: str, columns: dict[str, tuple[str, ...]], required_fields: set[str]
) -> list[Record] | None:
    """Parse the rows below the header. Return None if no header has the `required_fields`."""
    lines = text.split("\n")
    for number, line in enumerate(lines[:_MAX_HEADER_LINE]):
        separator = max(_SEPARATORS, key=line.count)
        header = [cell.strip('" ') for cell in line.split(separator)]
        fields = [_get_field(cell, columns) for cell in header]
        # After the first line, a line with only the word "query" may be a query.
        if required_fields <= set(fields) and (number == 0 or len(set(fields) - {None}) > 1):
            body = "\n" * (number + 1) + "\n".join(lines[number + 1 :])
            if len(header) == 1:
                separator = "\0"
            records = []
            for location, cells in _iter_rows(body, separator):
                if any(cells[len(header) :]):
                    raise InputError(f"{location} has more cells than the header; is a separator not quoted?")
                if cells != header:
                    records.append(Record(location, _map_fields(zip(header, cells, strict=False), columns)))
            return records
        if number == 0 and len(fields) > 1 and all(fields):
            raise InputError(f"its header has no column for the {min(required_fields - set(fields))}")
    return None


def _parse_headerless_labels(text: str) -> list[Record]:
    last_line = text.rstrip().rpartition("\n")[2]
    separator = max(_SEPARATORS, key=last_line.count)
    if last_line.count(separator) < 2:
        text, separator = text.replace("\t", " "), " "
    rows = [(location, [cell for cell in row if cell]) for location, row in _iter_rows(text, separator)]
    cell_counts = Counter(cell for _, cells in rows for cell in cells[:2])
    records: list[Record] = []
    for location, cells in rows:
        if len(cells) == 4 and cells[1].upper() in ("0", "Q0", "1"):  # TREC's unused column
            del cells[1]
        if not cells[0].startswith("# ") and (records or _may_be_label(cells, cell_counts)):
            records.append(
                Record(location, dict(zip(_LABEL_COLUMNS, cells, strict=True)) if len(cells) == 3 else {})
            )
    return records


def _may_be_label(cells: list[str], cell_counts: Counter[str]) -> bool:
    """Distinguish the first label from a title or header line, which has no id and no relevance."""
    if len(cells) == 3 and _INTEGER.fullmatch(cells[2]):
        return True
    return len(cells) in (2, 3) and any(cell_counts[cell] > 1 or _ID.fullmatch(cell) for cell in cells[:2])
