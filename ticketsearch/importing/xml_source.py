"""Open XML exports that have one element per ticket."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
lazy from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from ticketsearch.errors import InputError
from ticketsearch.importing.envelopes import EnvelopeReader
from ticketsearch.importing.source import Source
from ticketsearch.importing.vocabulary import FORMATS
from ticketsearch.models.ticket import MAX_NESTING
from ticketsearch.text.decoding import MAX_LINE_LENGTH
from ticketsearch.text.records import Record

TICKET_PATHS: dict[str, list[str]] = FORMATS["xml_ticket_paths"]

_BLOCK_SIZE = 1 << 16
_PROLOG_AND_ROOT = re.compile(r"(?:\s|<\?.*?\?>|<!--.*?-->|<![^>]*>|\]>)*+<([\w:.-]+)", re.S)
# XML 1.0 forbids these, but trackers copy them from pasted logs.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def get_root_tag(head: str) -> str:
    """Return the name of the first element in `head`, or ""."""
    match = _PROLOG_AND_ROOT.match(head)
    return match[1] if match else ""


def open_xml(path: Path, encoding: str, root_tag: str) -> Source:
    """Open an XML file whose `root_tag` is a key of TICKET_PATHS."""
    envelopes = EnvelopeReader()
    ticket_path = [root_tag, *TICKET_PATHS[root_tag]]

    def read_records() -> Generator[Record]:
        ancestors: list[Element] = []
        ticket_count = 0
        for event, element in _iter_events(path, encoding):
            if event == "start":
                ancestors.append(element)
                if len(ancestors) > MAX_NESTING:
                    raise InputError(f"its elements are nested more than {MAX_NESTING} deep.")
                continue
            if len(ancestors) <= len(ticket_path):
                if [ancestor.tag for ancestor in ancestors] == ticket_path:
                    ticket_count += 1
                    values = envelopes.flatten_ticket(_convert_children(element))
                    yield Record(f"{element.tag} {ticket_count}", values)
                else:
                    envelopes.read_pagination(element.attrib)
                if len(ancestors) > 1:
                    ancestors[-2].remove(element)  # keeps the memory constant
            ancestors.pop()

    with closing(read_records()) as records:
        headers = next((list(record.values) for record in records), [])
    return Source(f"XML, in {encoding}", headers, read_records, pagination=envelopes.pagination)


def _iter_events(path: Path, encoding: str) -> Iterator[Any]:
    # Expat loads no external entity, and limits the expansion of internal ones.
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    pending_length = 0
    try:
        with path.open(encoding=encoding) as file:
            block = file.read(_BLOCK_SIZE).lstrip("\ufeff \t\n")
            while block:
                parser.feed(_CONTROL_CHARACTERS.sub("", block))
                events = list(parser.read_events())
                pending_length = 0 if events else pending_length + len(block)
                if pending_length > MAX_LINE_LENGTH:
                    raise InputError(
                        f"an element is longer than the limit of {MAX_LINE_LENGTH:,} characters."
                    )
                yield from events
                block = file.read(_BLOCK_SIZE)
        parser.close()
        yield from parser.read_events()
    except ParseError as error:
        raise InputError(f"it is not valid XML ({error}); export it again.") from None


def _convert_children(element: Element) -> dict[str, Any]:
    """Return the attributes and children of `element` by name. Repeated children become a list."""
    children: dict[str, list[Any]] = {}
    for child in element:
        if child.get("encoding") != "base64":  # attachment content
            children.setdefault(child.tag.rpartition("}")[2], []).append(_convert_element(child))
    return element.attrib | {tag: items if len(items) > 1 else items[0] for tag, items in children.items()}


def _convert_element(element: Element) -> Any:
    """Return the value that the same system's JSON would have for `element`."""
    if len(element) and all(f"{child.tag}s" == element.tag for child in element):
        return [_convert_element(child) for child in element]
    if len(element) and not (element.text or "").strip():
        return _convert_children(element)
    text = "".join(element.itertext()).strip()
    attributes = {name: value for name, value in element.attrib.items() if name not in ("nil", "type")}
    return attributes | ({"value": text} if text else {}) if attributes else text
