"""Detect a file's format, and open it with that format's reader."""

import re
import zipfile
from pathlib import Path

from ticketsearch.errors import InputError
from ticketsearch.importing.json_source import open_json
from ticketsearch.importing.options import ImportOptions
from ticketsearch.importing.source import Source
from ticketsearch.importing.table_sources import open_csv, open_html_table, open_workbook
from ticketsearch.importing.vocabulary import FORMATS
from ticketsearch.importing.xml_source import TICKET_PATHS, get_root_tag, open_xml
from ticketsearch.text.decoding import detect_encoding
from ticketsearch.text.json_records import JSON_SUFFIXES

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_SIGNATURE_BYTES = 1 << 16
_HEAD_LENGTH = 1 << 20


def open_source(path: Path, options: ImportOptions) -> Source:
    """Open the export at `path`. Raises InputError if it is empty or its format is not supported."""
    with path.open("rb") as file:
        prefix = file.read(_SIGNATURE_BYTES).removeprefix(b"\xef\xbb\xbf")
    for name, signature in FORMATS["unsupported"].items():
        if re.match(signature.encode(), prefix, re.S):
            raise _build_format_error(name)
    if prefix.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE)):
        _check_zip_members(path)
        return open_workbook(path, options)

    encoding = options.encoding or detect_encoding(path)
    try:
        with path.open(encoding=encoding) as file:
            head = file.read(_HEAD_LENGTH).lstrip("\ufeff \t\n")
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r:.40}; try utf-8 or windows-1250.") from None
    if not head:
        raise InputError("it is empty.")
    if head.startswith("<"):
        if (root_tag := get_root_tag(head)) in TICKET_PATHS:
            return open_xml(path, encoding, root_tag)
        if source := open_html_table(path, encoding, options):
            return source
        is_html = root_tag.lower() == "html"
        name = "an HTML page without a table" if is_html else f"XML with the root element <{root_tag[:40]}>"
        raise _build_format_error(FORMATS["unsupported_xml_roots"].get(root_tag, name))
    starts_like_json = head.startswith("{") or (head[0] == "[" and head[1:].lstrip()[:1] in "{[]")
    if starts_like_json or path.suffix.lower() in JSON_SUFFIXES:
        return open_json(path, encoding, head)
    return open_csv(path, encoding, options)


def _check_zip_members(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if not any(member.lower().startswith(("xl/", "xl\\")) or member == "content.xml" for member in members):
        names = FORMATS["unsupported_zip_members"]
        raise _build_format_error(next((names[each] for each in members if each in names), "a ZIP archive"))


def _build_format_error(name: str) -> InputError:
    advice = "Unpack it first" if "archive" in name else "Export the tickets as CSV, Excel or JSON"
    return InputError(f"it is {name}, which is not a supported format. {advice}.")
