"""Interpret the envelope of an API response: its payload, its pagination and its field names."""

from typing import Any

from ticketsearch.importing.columns import get_candidate_fields
from ticketsearch.importing.source import Pagination
from ticketsearch.importing.values import get_first_value, is_flag_set
from ticketsearch.importing.vocabulary import JSON_KEYS
from ticketsearch.text.folding import fold_name, fold_names
from ticketsearch.text.json_records import find_only_array_key
from ticketsearch.text.records import format_scalar

_PAYLOAD_KEYS = fold_names(JSON_KEYS["payload"])


class EnvelopeReader:
    """Unwraps the envelopes of one file, and flattens the tickets in them."""

    def __init__(self) -> None:
        self.pagination = Pagination()
        self.display_names: dict[str, str] = {}
        self._field_names: dict[str, Any] = {}

    def find_payload_key(self, value: dict[str, Any], is_root: bool) -> str | None:
        """Return the key that contains the tickets, or None if `value` is a ticket."""
        nested = {key: item for key, item in value.items() if isinstance(item, dict | list)}
        if not nested or any("id" in get_candidate_fields(key) for key in value if key not in nested):
            return None
        if known_keys := [key for key in nested if fold_name(key) in _PAYLOAD_KEYS]:
            key: str | None = max(known_keys, key=lambda key: _rank_payload(nested[key]))
        else:
            key = find_only_array_key(value) if is_root else None
        if key and isinstance(value[key], list):
            self.read_pagination(value)
        if key and isinstance(names := value.get("names"), dict):
            self._field_names = names
        return key

    def read_pagination(self, envelope: dict[str, Any]) -> None:
        """Update `pagination`. Of concatenated pages, the last one determines `has_next_page`."""
        metadata = dict(envelope)
        for key in JSON_KEYS["page_metadata"]:
            if isinstance(envelope.get(key), dict):
                metadata |= envelope[key]
        self.pagination.total_count = max(self.pagination.total_count, get_total_count(metadata))
        # A boolean takes precedence: Zendesk also sends a link on the last page.
        if (is_last := get_first_value(metadata, JSON_KEYS["is_last_page"])) is not None:
            self.pagination.has_next_page = not is_flag_set(is_last)
        else:
            self.pagination.has_next_page = is_flag_set(get_first_value(metadata, JSON_KEYS["has_next_page"]))

    def flatten_ticket(self, ticket: dict[str, Any]) -> dict[str, Any]:
        """Move nested fields to the top level of `ticket`, unless their key is in use there."""
        for key in JSON_KEYS["flattened"]:
            fields = ticket.get(key)
            if isinstance(fields, list):
                fields = _index_by_name(fields)
            if fields and isinstance(fields, dict):
                colliding = {name: value for name, value in fields.items() if name in ticket}
                ticket |= {name: value for name, value in fields.items() if name not in colliding}
                ticket[key] = colliding
        names = ticket["names"] if isinstance(ticket.get("names"), dict) else self._field_names
        return self._rename_custom_fields(ticket, names) if names else ticket

    def _rename_custom_fields(self, ticket: dict[str, Any], names: dict[str, Any]) -> dict[str, Any]:
        used_names = set(fold_names(ticket))
        renamed = {}
        for key, value in ticket.items():
            if key.startswith("customfield_") and isinstance(name := names.get(key), str):
                # Jira allows two fields with one name.
                unique_name = f"{name} ({key})" if fold_name(name) in used_names else name
                used_names.add(fold_name(name))
                key = self.display_names.setdefault(key, unique_name)
            renamed[key] = value
        return renamed


def get_total_count(container: dict[str, Any]) -> int:
    """Return the number of items that a paginated `container` states to exist, or 0."""
    return parse_count(get_first_value(container, JSON_KEYS["total_count"]))


def parse_count(value: Any) -> int:
    """Return `value` as a count, or 0 if it is not a non-negative integer."""
    text = format_scalar(value) if isinstance(value, int | float | str) else ""
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _rank_payload(value: Any) -> int:
    """Prefer an array of objects to an object, and that to an array of ids."""
    if isinstance(value, dict):
        return 1
    return 2 if not value or isinstance(value[0], dict) else 0


def _index_by_name(items: list[Any]) -> dict[str, Any] | None:
    """Convert a list of custom fields to a dict. Return None unless each has a unique name and a value."""
    fields = {}
    for item in items:
        if not isinstance(item, dict):
            return None
        name = get_first_value(item, JSON_KEYS["custom_field_name"])
        value_key = next((key for key in JSON_KEYS["custom_field_value"] if key in item), None)
        if not isinstance(name, str) or name in fields or value_key is None:
            return None
        fields[name] = item[value_key]
    return fields
