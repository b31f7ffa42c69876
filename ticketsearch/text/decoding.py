"""Decode text files."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet

from ticketsearch.errors import InputError

MAX_LINE_LENGTH = 200_000_000


def detect_encoding(path: Path) -> str:
    """Return the encoding of the file at `path`. Raises InputError if it is binary."""
    # ASCII lines are not sampled: the first accent can follow megabytes of them, and English tickets
    # would dominate the language statistics.
    with path.open("rb") as file:
        sample = file.read(64)
        while len(sample) <= chardet.DEFAULT_MAX_BYTES and (block := file.read(4096)):
            if not block.isascii():
                lines = [block] if b"\0" in block else block.splitlines(keepends=True)  # UTF-16 is not split
                sample += b"".join(line for line in lines if not line.isascii())
    # A <meta charset> or UTF-7 sequence quoted in a ticket does not describe the file.
    sample = sample.replace(b"<", b" ")
    encoding = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        exclude_encodings=("utf-7", "hz"),
    )["encoding"]
    if encoding is None:
        raise InputError("this is not CSV, JSON or a spreadsheet. If it is text, name its --encoding.")
    return encoding


def iter_lines(file: TextIO, max_length: int = MAX_LINE_LENGTH, *, verbatim: bool = False) -> Iterator[str]:
    """Yield the lines of `file` without byte-order marks, which also occur inside concatenated files.

    With `verbatim`, a mark is removed only from the first line and its repetitions.
    Raises InputError for a line of more than `max_length` characters.
    """
    first_line = None
    while line := file.readline(max_length + 1):
        if len(line) > max_length:
            raise InputError(f"a line is longer than the limit of {max_length:,} characters.")
        stripped = line.removeprefix("\ufeff")
        first_line = first_line or stripped
        yield line if verbatim and stripped != first_line else stripped
