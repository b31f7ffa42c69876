"""Parse tables in HTML or in Excel's 2003 XML, which some systems export under the name .xls."""

import re
from collections.abc import Generator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, override

from ticketsearch.errors import InputError
from ticketsearch.models.ticket import MAX_TEXT_LENGTH

_ROW_TAGS = ("tr", "row")
_CELL_TAGS = ("td", "th", "cell")
_LINE_BREAK_TAGS = ("br", "p", "div", "li", "tr")
_WHITESPACE = re.compile(r"[ \t\r\n]+")
_BLOCK_SIZE = 1 << 20
_MAX_ROW_LENGTH = 5 * MAX_TEXT_LENGTH


def read_table_rows(path: Path, encoding: str, max_columns: int) -> Generator[Any]:
    """Yield the number and cells of each row, except single-cell rows such as captions and footers."""
    parser = _TableParser(max_columns)
    pending_length = 0
    with path.open(encoding=encoding) as file:
        while block := file.read(_BLOCK_SIZE):
            parser.feed(block)
            pending_length = 0 if parser.rows else pending_length + len(block)
            if pending_length > _MAX_ROW_LENGTH:
                raise InputError(f"a row is longer than the limit of {_MAX_ROW_LENGTH:,} characters.")
            yield from parser.rows
            parser.rows.clear()
    parser.close()
    yield from parser.rows
    if parser.depth > 0:
        raise InputError("it ends in the middle of a table; export it again.")


class _TableParser(HTMLParser):
    def __init__(self, max_columns: int) -> None:
        super().__init__()
        self.rows: list[tuple[int, list[str]]] = []
        self.depth = 0  # a nested table is part of its cell's text
        self._max_columns = max_columns
        self._row_number = 0
        self._cells: list[list[str]] = []
        self._cell_tag = ""

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.removeprefix("ss:")
        self.depth += tag == "table"
        if self.depth == 1 and tag in _ROW_TAGS:
            self._end_row()
            self._row_number += 1
        elif self.depth == 1 and tag in _CELL_TAGS:
            index = dict(attrs).get("ss:index") or ""  # present after omitted empty cells
            skipped_count = (
                min(int(index[:9]), self._max_columns) - 1 - len(self._cells) if index.isdecimal() else 0
            )
            self._cells += [[] for _ in range(max(skipped_count, 0) + 1)]
            self._cell_tag = tag
        elif self._cell_tag and tag in _LINE_BREAK_TAGS + _CELL_TAGS:
            self._cells[-1].append("\n" if tag in _LINE_BREAK_TAGS else " ")

    @override
    def handle_endtag(self, tag: str) -> None:
        tag = tag.removeprefix("ss:")
        if self.depth == 1 and tag in _CELL_TAGS:
            self._cell_tag = ""
        elif self.depth == 1 and tag in (*_ROW_TAGS, "table"):
            self._end_row()
        self.depth -= tag == "table" and self.depth > 0

    @override
    def handle_data(self, data: str) -> None:
        if self._cell_tag:
            self._cells[-1].append(data if self._cell_tag == "cell" else _WHITESPACE.sub(" ", data))

    @override
    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.handle_data(data.removeprefix("CDATA["))

    def _end_row(self) -> None:
        if len(self._cells) > 1:
            texts = ("\n".join(map(str.strip, "".join(cell).split("\n"))).strip() for cell in self._cells)
            self.rows.append((self._row_number, list(texts)))
        self._cells, self._cell_tag = [], ""
