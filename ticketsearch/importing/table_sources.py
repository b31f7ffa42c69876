"""Open CSV, TSV, HTML tables and spreadsheets: detect the header row and read the records below it."""

import csv
import re
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ticketsearch.errors import InputError
from ticketsearch.importing.columns import get_candidate_fields
from ticketsearch.importing.html_tables import read_table_rows
from ticketsearch.importing.options import ImportOptions
from ticketsearch.importing.source import Source
from ticketsearch.importing.values import extract_text
from ticketsearch.importing.vocabulary import HINTS
from ticketsearch.models.ticket import FIELDS, MAX_TEXT_LENGTH
from ticketsearch.text.csv_escaping import unescape_formula
from ticketsearch.text.decoding import iter_lines
from ticketsearch.text.folding import fold_name
from ticketsearch.text.records import BadRow, Record

MAX_COLUMNS = 16_384
MAX_WORKBOOK_BYTES = 500_000_000  # unpacked
MAX_SHEET_CELLS = 30_000_000

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
_MAX_HEADER_ROW = 50
_CELL_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Z]{1,3})(\d{1,9})["']""")
_WORD_CHARACTER = re.compile(r"\w")

type Rows = Iterable[tuple[int, list[Any]] | BadRow]


def open_csv(path: Path, encoding: str, options: ImportOptions) -> Source:
    """Open a delimited text file with the separator that gives the best header row."""

    def read_rows(separator: str, verbatim: bool = False) -> closing[Generator[Any]]:
        return closing(_read_csv_rows(path, encoding, separator, verbatim))

    candidates = {}
    for separator in _SEPARATORS:
        with read_rows(separator) as first_rows:
            candidates[separator] = _find_header(first_rows, options)
    separator = max(candidates, key=lambda separator: candidates[separator][0])
    _, line, headers = candidates[separator]
    is_native = tuple(headers) in (FIELDS, (*FIELDS, "vector"))
    # A writer that quotes the header quotes every cell, so "" no longer differs from null.
    with path.open(encoding=encoding) as file:
        has_nulls = is_native and '"' not in file.read(4)

    def read_records() -> Iterator[Record | BadRow]:
        with read_rows(separator, is_native) as all_rows:
            yield from _build_records(all_rows, line, headers, "line ")

    return Source(f"CSV with {_SEPARATORS[separator]}, in {encoding}", headers, read_records, has_nulls)


def open_html_table(path: Path, encoding: str, options: ImportOptions) -> Source | None:
    """Open the table in an HTML or Excel 2003 XML file. Return None if it has no table."""
    with closing(read_table_rows(path, encoding, MAX_COLUMNS)) as first_rows:
        _, line, headers = _find_header(first_rows, options)
    if not headers:
        return None

    def read_records() -> Iterator[Record | BadRow]:
        with closing(read_table_rows(path, encoding, MAX_COLUMNS)) as rows:
            yield from _build_records(rows, line, headers, "row ")

    return Source(f"a table in HTML or XML, in {encoding}", headers, read_records)


def open_workbook(path: Path, options: ImportOptions) -> Source:
    """Open the sheets of a workbook that share the best header. Raises InputError if it is unreadable."""
    _check_workbook_size(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            if options.sheet is not None and options.sheet not in workbook.sheet_names:
                raise InputError(
                    f"it has no sheet {options.sheet!r}, only {', '.join(workbook.sheet_names)}."
                )
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False)
                for name in (names if options.sheet is None else [options.sheet])
            }
    except CalamineError as error:
        raise InputError(
            f"it cannot be read as a spreadsheet ({error}). Save it again without a password."
        ) from None

    def read_rows(name: str) -> Rows:
        for number, cells in enumerate(sheets[name].iter_rows(), 1):
            yield number, [extract_text(cell).replace("\r\n", "\n") for cell in cells]

    headers_by_sheet = {
        name: _find_header(read_rows(name), options) for name, sheet in sheets.items() if sheet.height
    }
    if not headers_by_sheet:
        raise InputError("it is empty.")
    headers = max(headers_by_sheet.values(), key=lambda header: header[0])[2]
    # Workbooks often have one sheet per year, and a sheet of statistics.
    headers_by_key = {fold_name(header): header for header in headers}
    required_keys = {
        fold_name(header) for header in headers if get_candidate_fields(header) & {"id", "title", "status"}
    }
    selected_sheets = [
        name
        for name in headers_by_sheet
        if (required_keys or headers_by_key.keys()) <= set(map(fold_name, headers_by_sheet[name][2]))
    ]

    def read_records() -> Iterator[Record | BadRow]:
        for name in selected_sheets:
            _, line, sheet_headers = headers_by_sheet[name]
            unified_headers = [headers_by_key.get(fold_name(header), header) for header in sheet_headers]
            yield from _build_records(
                read_rows(name),
                line,
                unified_headers,
                f"sheet {name}, row " if len(selected_sheets) > 1 else "row ",
            )

    notes = [
        f"The sheet {name!r} has other columns and is not read; see --sheet."
        for name in headers_by_sheet
        if name not in selected_sheets
    ]
    return Source(f"a spreadsheet ({', '.join(selected_sheets)})", headers, read_records, notes=notes)


def _read_csv_rows(path: Path, encoding: str, separator: str, verbatim: bool) -> Generator[Any]:
    """Yield each line number and row. `verbatim` inverts `write_csv`: whitespace and nulls are preserved."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_LENGTH + 1))
    with path.open(encoding=encoding, newline="" if verbatim else None) as file:
        reader = csv.reader(
            iter_lines(file, 5 * MAX_TEXT_LENGTH, verbatim=verbatim),
            delimiter=separator,
            strict=True,
            skipinitialspace=True,
            quoting=csv.QUOTE_NOTNULL if verbatim else csv.QUOTE_MINIMAL,
        )
        while True:
            line = reader.line_num + 1
            try:
                yield line, list(map(unescape_formula if verbatim else str.strip, next(reader)))
            except StopIteration:
                return
            except csv.Error as error:
                if "field limit" in str(error):
                    raise InputError(
                        f"a field from line {line} on is longer than the limit of {MAX_TEXT_LENGTH:,} "
                        "characters, or its quotation mark is never closed."
                    ) from None
                extent = f", up to line {reader.line_num}" if reader.line_num > line else ""
                yield BadRow(f"line {line}", f"its quotation marks do not pair up{extent}")


def _find_header(rows: Rows, options: ImportOptions) -> tuple[tuple[int, int], int, list[str]]:
    """Return the score, line and cells of the row with the most field names, or else the most text cells."""
    mapped_names = {fold_name(column) for column in options.columns.values() if column}
    best: tuple[tuple[int, int], int, list[str]] = ((0, 0), 0, [])
    for row in islice(rows, _MAX_HEADER_ROW):
        if isinstance(row, BadRow):
            continue
        line, cells = row
        names = [cell for cell in cells[:MAX_COLUMNS] if 0 < len(cell) <= 200]
        field_count = len({min(fields) for name in names if (fields := get_candidate_fields(name))})
        field_count += 2 * len(mapped_names.intersection(map(fold_name, names)))
        # The earlier row wins a tie, since a data row can contain a field name such as "Closed".
        score = (field_count, 0) if field_count > 1 else (0, sum(not name[0].isdigit() for name in names))
        if score > best[0]:
            best = score, line, cells
    if len(best[2]) > MAX_COLUMNS:
        raise InputError(f"it has more columns than the limit of {MAX_COLUMNS:,}.")
    return best[0], best[1], [" ".join(cell.split()) or f"column {n}" for n, cell in enumerate(best[2], 1)]


def _build_records(
    rows: Rows, header_line: int, headers: list[str], location_prefix: str
) -> Iterator[Record | BadRow]:
    repeated: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        repeated.setdefault(header, []).append(index)
    repeated = {header: indexes for header, indexes in repeated.items() if len(indexes) > 1}
    is_above_header = True
    for row in rows:
        if isinstance(row, BadRow):
            if not is_above_header:
                yield row
            continue
        line, cells = row
        is_above_header = line < header_line
        non_empty_cells = [cell for cell in cells if cell]
        if line <= header_line or not any(map(_WORD_CHARACTER.search, non_empty_cells)):
            continue
        # Concatenated pages repeat the header.
        if cells[:5] == headers[:5] or _is_totals_row(non_empty_cells):
            continue
        if any(cells[len(headers) :]):
            reason = f"it has {len(cells)} cells under {len(headers)} headers; is a separator not quoted?"
            yield BadRow(f"{location_prefix}{line}", reason)
            continue
        values: dict[str, Any] = dict(zip(headers, cells, strict=False))
        for header, indexes in repeated.items():
            values[header] = [cells[index] for index in indexes if index < len(cells) and cells[index]]
        yield Record(f"{location_prefix}{line}", values)


def _is_totals_row(non_empty_cells: list[str]) -> bool:
    if len(non_empty_cells[0]) > 20 or fold_name(non_empty_cells[0]) not in HINTS["total"]:
        return False
    return not any(character.isalpha() for cell in non_empty_cells[1:] for character in cell)


def _check_workbook_size(path: Path) -> None:
    """Sheets are loaded as dense grids, so a small file with one distant cell could exhaust the memory."""
    size_error = InputError(
        f"a spreadsheet may hold {MAX_WORKBOOK_BYTES // 10**6} MB unpacked and span {MAX_SHEET_CELLS:,} "
        "cells, and this one is larger. Save it as CSV, which has no such limit."
    )
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise size_error
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise size_error
        cells = 0
        for name in archive.namelist():
            if "worksheets/" not in name or not name.endswith(".xml"):
                continue
            height, width, block = 0, 0, b""
            with archive.open(name) as sheet:
                while chunk := sheet.read(1 << 20):
                    block = block[-32:] + chunk
                    if addresses := _CELL_ADDRESS.findall(block):
                        columns, lines = map(set, zip(*addresses, strict=True))
                        height = max(height, *map(int, lines))
                        width = max(width, *map(_parse_column_letters, columns))
                    if cells + height * width > MAX_SHEET_CELLS:
                        raise size_error
            cells += height * width


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
