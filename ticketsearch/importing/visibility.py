"""Determine who may read a comment, and remove restricted comments from a ticket's attributes."""

from enum import Enum
from typing import Any

from ticketsearch.importing.values import extract_text, is_empty, is_flag_set
from ticketsearch.importing.vocabulary import HINTS, JSON_KEYS
from ticketsearch.models.ticket import MAX_NESTING
from ticketsearch.text.folding import fold_name

_RESTRICTED_KEYS = frozenset(JSON_KEYS["comment_restricted"])
_CONTENT_KEYS = frozenset([*JSON_KEYS["comment_text"], *JSON_KEYS["other_content"]])
_INTERNAL_LABELS = HINTS["internal_comments"]


class Visibility(Enum):
    PUBLIC = "public"
    INTERNAL = "internal"  # every agent may read it, the requester may not
    RESTRICTED = "restricted"  # only a role or a group may read it


def get_visibility(comment: dict[str, Any]) -> Visibility:
    """Return the visibility that the keys of the JSON object `comment` specify."""
    if _is_restricted(comment):
        return Visibility.RESTRICTED
    is_internal = (
        any(is_flag_set(comment.get(key)) for key in JSON_KEYS["comment_internal"])
        or any(
            not is_empty(comment.get(key)) and not is_flag_set(comment[key])
            for key in JSON_KEYS["comment_public"]
        )
        or any(is_internal_label(extract_text(comment.get(key))) for key in JSON_KEYS["comment_type"])
        or _has_internal_property(comment.get("properties"))
    )
    return Visibility.INTERNAL if is_internal else Visibility.PUBLIC


def is_internal_label(label: str) -> bool:
    """Return whether a column name or comment type, such as "Work notes", denotes an internal note."""
    return fold_name(label[:100]).rstrip("0123456789") in _INTERNAL_LABELS


def remove_restricted(value: Any, removed: list[dict[str, Any]], depth: int = MAX_NESTING) -> Any:
    """Return `value` without its restricted objects, which are appended to `removed`.

    Every level is filtered, since responses repeat comments in rendered fields and work logs.
    """
    if depth < 0 or not isinstance(value, dict | list):
        return value  # validation rejects a value that is nested too deeply
    if isinstance(value, list):
        items = ((item, remove_restricted(item, removed, depth - 1)) for item in value)
        return [filtered for item, filtered in items if filtered is not None or item is None]
    if _is_restricted(value) and not value.keys().isdisjoint(_CONTENT_KEYS):
        removed.append(value)
        return None
    return {key: remove_restricted(item, removed, depth - 1) for key, item in value.items()}


def _is_restricted(item: dict[str, Any]) -> bool:
    return any(is_flag_set(item[key]) for key in _RESTRICTED_KEYS.intersection(item))


def _has_internal_property(properties: Any) -> bool:
    """Jira Service Management's `sd.public.comment` property has the value {"internal": true}."""
    return isinstance(properties, list) and any(
        isinstance(item, dict)
        and isinstance(item.get("value"), dict)
        and is_flag_set(item["value"].get("internal"))
        for item in properties
    )
