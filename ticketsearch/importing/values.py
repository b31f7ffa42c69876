"""Convert cells and JSON values to text, ids and flags."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from ticketsearch.errors import InputError
from ticketsearch.importing.vocabulary import JSON_KEYS, STATUS_TABLE
from ticketsearch.models.ticket import MAX_NESTING
from ticketsearch.text.folding import fold_name, fold_names
from ticketsearch.text.records import format_scalar

_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:[\s,.]\d{3})+")  # GLPI writes 52 267
_FORMATTED_INTEGER = re.compile(r'(\d+)[.,]00?|="(\d+)"|\'(\d+)')
_SCIENTIFIC_NOTATION = re.compile(r"(\d)(?:[.,](\d+))?E\+(\d{1,3})", re.I)
_PLACEHOLDER = re.compile(r"nan|null|none|#?n/a|[-–—?]+|#[^\W\d][\w/]*[!?]|#hiányzik", re.I)  # such as #REF!
_FALSE_NAMES = fold_names([*STATUS_TABLE["no"], "public"])
_INLINE_PARENTS = ("paragraph", "heading", "codeBlock")


def is_empty(value: Any) -> bool:
    """Return whether `value` is null, or an empty string or collection."""
    return not value and not isinstance(value, int | float)


def is_flag_set(value: Any) -> bool:
    """Return whether `value` is anything but empty, a placeholder or a spelling of false."""
    if isinstance(value, list):
        return any(is_flag_set(item) if isinstance(item, str) else bool(item) for item in value)
    if isinstance(value, dict):
        if "display_value" not in value:
            return bool(value)
        value = value.get("value")
    text = format_scalar(value)[:100]
    return bool(text) and fold_name(text) not in _FALSE_NAMES and not _PLACEHOLDER.fullmatch(text)


def get_first_value(values: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """Return the first non-empty value among `keys`, or None."""
    return next((values[key] for key in keys if not is_empty(values.get(key))), None)


def extract_text(value: Any, depth: int = MAX_NESTING) -> str:
    """Return the text of `value`: an object's label, a list's first item, or a rich document's content.

    Raises InputError if it is nested more than `depth` levels.
    """
    if isinstance(value, str):
        return value.strip()
    if depth == 0:
        raise InputError(f"a value is nested more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        if value.get("type") == "doc":
            return _render_document(value, depth).strip()
        return extract_text(
            next((value[key] for key in JSON_KEYS["label"] if value.get(key)), None), depth - 1
        )
    if isinstance(value, list):
        return extract_text(value[0], depth - 1) if value else ""
    return format_scalar(value)


def get_raw_value(value: Any) -> Any:
    """Return `value["value"]` of a pair of a stored and a localised value, or None for anything else."""
    return value.get("value") or None if isinstance(value, dict) and "display_value" in value else None


def normalize_id(value: Any) -> str:
    """Return `value` as an id, without spreadsheet number formatting; a placeholder becomes "".

    Raises InputError if it is not a scalar, or a spreadsheet has rounded it.
    """
    if isinstance(value, bool | list):
        raise InputError(f"the id {value!r:.40} is neither text nor a number")
    text = extract_text(value)
    if _PLACEHOLDER.fullmatch(text):
        return ""
    if text.isdecimal():
        return unicodedata.normalize("NFKC", text)
    if number := _SCIENTIFIC_NOTATION.fullmatch(text):
        if len(digits := number[1] + (number[2] or "")) == int(number[3]) + 1:
            return digits
        raise InputError(f"a spreadsheet has rounded the id to {text:.40}; import the original export")
    if _GROUPED_NUMBER.fullmatch(text):
        return re.sub(r"\D", "", text)
    integer = _FORMATTED_INTEGER.fullmatch(text)
    return integer[integer.lastindex or 0] if integer else text


def _render_document(node: Any, depth: int) -> str:
    """Render a node of the Atlassian Document Format, which Jira's REST API 3 returns."""
    if not isinstance(node, dict):
        return ""
    if depth == 0:
        raise InputError(f"a document is nested more than {MAX_NESTING} deep")
    node_type, children = node.get("type"), node.get("content")
    if node_type == "hardBreak":
        return "\n"
    if not isinstance(children, list):
        return _render_leaf(node)
    separator = "" if node_type in _INLINE_PARENTS else " | " if node_type == "tableRow" else "\n"
    bullet = "• " if node_type == "listItem" else ""
    return bullet + separator.join(_render_document(child, depth - 1) for child in children)


def _render_leaf(node: dict[str, Any]) -> str:
    attributes = node["attrs"] if isinstance(node.get("attrs"), dict) else {}
    text = str(node.get("text") or attributes.get("text") or attributes.get("url") or "")
    for mark in node["marks"] if isinstance(node.get("marks"), list) else ():
        match mark:
            case {"type": "link", "attrs": {"href": str(target)}} if target.removeprefix("mailto:") != text:
                return f"{text} ({target})"
    return text
