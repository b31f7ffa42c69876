"""Read the objects of a JSON or JSON Lines file, with their line numbers."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import jiter

from ticketsearch.errors import InputError
from ticketsearch.text.decoding import MAX_LINE_LENGTH, iter_lines
from ticketsearch.text.records import BadRow, Record

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_MAX_ENVELOPE_DEPTH = 32
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)  # pandas writes NaN for null
_SEPARATOR = re.compile(r"[\s,\ufeff]*")
_END_OF_ARRAY = object()

# Given an object and whether it is a document's root, returns the key of its payload, or None for a record.
type PayloadFinder = Callable[[dict[str, Any], bool], str | None]


def read_json_records(
    path: Path, encoding: str, head: str, find_payload_key: PayloadFinder
) -> Generator[Record | BadRow]:
    """Yield the records of a file, unwrapped from their arrays and envelopes.

    Args:
        path: A JSON Lines file, or a file of one or more concatenated JSON documents.
        encoding: The file's encoding.
        head: The start of the decoded text, without leading whitespace.
        find_payload_key: Distinguishes envelopes from records.

    Raises:
        InputError: A document is invalid or too large. An invalid line of JSON Lines is a `BadRow`.
    """
    with path.open(encoding=encoding) as file:
        if _is_json_lines(path, head):
            for line_number, line in enumerate(iter_lines(file), 1):
                try:
                    yield from _parse_line(line, line_number, find_payload_key)
                except (ValueError, RecursionError) as error:
                    yield BadRow(f"line {line_number}", _describe_error(error))
            return
        if path.stat().st_size > MAX_LINE_LENGTH:
            raise InputError(
                f"the JSON document is larger than the limit of {MAX_LINE_LENGTH // 10**6} MB. "
                "Export it in parts, or as JSON Lines in a .jsonl file."
            )
        text = file.read()
    try:
        yield from _parse_documents(text, 1, find_payload_key, is_whole_file=True)
    except (ValueError, RecursionError) as error:
        location = f" on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{_describe_error(error)}{location}.") from None


def find_only_array_key(value: dict[str, Any]) -> str | None:
    """Return the key of the array of objects in `value`, if it has exactly one."""
    keys = [
        key
        for key, items in value.items()
        if isinstance(items, list) and any(isinstance(item, dict) for item in items)
    ]
    return keys[0] if len(keys) == 1 else None


def _is_json_lines(path: Path, head: str) -> bool:
    first_line = head.partition("\n")[0].strip()
    if first_line.startswith("{") and first_line.endswith("}"):
        return True
    opens_document = first_line == "{" or re.match(r"\[\s*({|$)", first_line)
    return path.suffix.lower() in (".jsonl", ".ndjson") and not opens_document


def _describe_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"it is nested more than {_MAX_ENVELOPE_DEPTH} deep"
    return f"it is not valid JSON ({error.msg if isinstance(error, json.JSONDecodeError) else error})"


def _parse_line(line: str, line_number: int, find_payload_key: PayloadFinder) -> list[Record | BadRow]:
    # Fast path for one record with an id. jiter parses vectors several times faster than `json`.
    with suppress(ValueError):
        value = jiter.from_json(line.encode(), allow_inf_nan=False, cache_mode="keys")
        if isinstance(value, dict) and "id" in value:
            return [Record(f"line {line_number}", value)]
    return list(_parse_documents(line, line_number, find_payload_key, is_whole_file=False))


def _parse_documents(
    text: str, line_number: int, find_payload_key: PayloadFinder, *, is_whole_file: bool
) -> Iterator[Record | BadRow]:
    """Parse consecutive documents, as a paginated download writes them."""
    counted_offset = position = 0
    while (position := _skip_separator(text, position)) < len(text):
        is_array = text[position] == "["
        items = (
            _iter_items(text, position) if is_array else [(position, *_DECODER.raw_decode(text, position))]
        )
        for start, value, end in items:
            position = end
            if value is _END_OF_ARRAY:
                break
            key = find_payload_key(value, is_whole_file and not is_array) if isinstance(value, dict) else None
            offsets = _iter_payload_offsets(text, start, value, key)
            records = _unwrap(value[key] if key else value, find_payload_key, _MAX_ENVELOPE_DEPTH)
            for offset, record in zip(offsets, records, strict=False):
                line_number += text.count("\n", counted_offset, offset)
                counted_offset = max(offset, counted_offset)
                if isinstance(record, dict):
                    yield Record(f"line {line_number}", record)
                else:
                    yield BadRow(f"line {line_number}", f"{json.dumps(record):.40} is not a JSON object")


def _iter_items(text: str, position: int) -> Iterator[tuple[int, Any, int]]:
    """Yield the start, value and end of each item of the array at `position`, then of its closing bracket."""
    position += 1
    while text[(position := _skip_separator(text, position)) : position + 1] != "]":
        value, end = _DECODER.raw_decode(text, position)
        yield position, value, end
        position = end
    yield position, _END_OF_ARRAY, position + 1


def _iter_payload_offsets(text: str, start: int, value: Any, key: str | None) -> Iterator[int]:
    """Yield the offset of each item of the array `value[key]`, and `start` where that is unknown."""
    is_array = key and isinstance(value[key], list)
    if is_array and (opening := re.compile(rf'"{re.escape(key or "")}"\s*:\s*\[').search(text, start)):
        return chain((offset for offset, _, _ in _iter_items(text, opening.end() - 1)), repeat(start))
    return repeat(start)


def _unwrap(value: Any, find_payload_key: PayloadFinder, depth: int) -> Iterator[Any]:
    if depth == 0:
        raise RecursionError
    if isinstance(value, dict) and all(key.isdecimal() and isinstance(value[key], dict) for key in value):
        value = list(value.values())  # records keyed by id
    if isinstance(value, list):
        for item in value:
            yield from _unwrap(item, find_payload_key, depth - 1)
    elif isinstance(value, dict) and (key := find_payload_key(value, False)):
        yield from _unwrap(value[key], find_payload_key, depth - 1)
    elif value is not None:
        yield value


def _skip_separator(text: str, position: int) -> int:
    return _SEPARATOR.match(text, position).end()  # type: ignore[union-attr]
