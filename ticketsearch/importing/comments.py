"""Parse the comments in a cell or a JSON value."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ticketsearch.importing.envelopes import get_total_count, parse_count
from ticketsearch.importing.values import extract_text, get_first_value, is_flag_set
from ticketsearch.importing.visibility import Visibility, get_visibility, is_internal_label
from ticketsearch.importing.vocabulary import COLUMNS, JSON_KEYS
from ticketsearch.text.folding import fold_name, fold_names

_JOURNALS = [
    (re.compile(each["header"], re.M), each["newest_first"]) for each in COLUMNS["journals"].values()
]
_BOT_NAME = re.compile("|".join(COLUMNS["senders"]["bot_name_patterns"]))
_REQUESTER_TYPES, _AGENT_TYPES, _BOT_TYPES = (
    fold_names(COLUMNS["senders"][name]) for name in ("requester", "agent", "bot")
)
_API_PATH = re.compile(r"/\S+")  # TOPdesk can return a link in place of the comments


class Comment(NamedTuple):
    text: str
    authors: frozenset[str] = frozenset()  # the author's names and ids, case-folded
    is_incoming: bool | None = None  # from the requester's side; None if the system does not state it
    timestamp: str = ""
    visibility: Visibility = Visibility.PUBLIC
    is_automated: bool = False


def parse_thread(values_by_column: Mapping[str, Any]) -> list[Comment]:
    """Return the non-empty comments of all columns, oldest first."""
    thread = []
    for column, value in values_by_column.items():
        is_internal = is_internal_label(column)
        for item in _get_items(value):
            for comment in (
                _parse_object(item) if _is_comment_object(item) else _parse_text(extract_text(item))
            ):
                if is_internal and comment.visibility is Visibility.PUBLIC:
                    comment = comment._replace(visibility=Visibility.INTERNAL)
                if comment.text:
                    thread.append(comment)
    if all(comment.timestamp[:4].isdigit() for comment in thread):
        thread.sort(key=lambda comment: comment.timestamp)
    return thread


def is_truncated(value: Any, expected_count: int) -> bool:
    """Return whether `value` has fewer comments than it states itself, or than `expected_count`."""
    if isinstance(value, dict):
        page_info = value.get("pageInfo")
        if isinstance(page_info, dict) and (page_info.get("hasNextPage") or page_info.get("hasPreviousPage")):
            return True
        total_count = get_total_count(value)
        if not value.get("startAt") and parse_count(value.get("maxResults")) >= total_count:
            total_count = 0  # the page has room for all, so any missing comment was withheld
        return len(_get_items(value)) < max(expected_count, total_count)
    return isinstance(value, list) and any(map(_is_comment_object, value)) and len(value) < expected_count


def get_identities(value: Any) -> frozenset[str]:
    """Return the case-folded names and ids of the user `value`."""
    names = [value.get(key) for key in JSON_KEYS["identity"]] if isinstance(value, dict) else [value]
    return frozenset(extract_text(name).casefold() for name in names) - {""}


def _get_items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = next(
            (value[key] for key in JSON_KEYS["comment_list"] if isinstance(value.get(key), list)), value
        )
    return value if isinstance(value, list) else [value]


def _is_comment_object(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") != "doc" and "display_value" not in item


def _parse_object(item: dict[str, Any]) -> Iterator[Comment]:
    item = next((item[key] for key in JSON_KEYS["comment_wrapper"] if isinstance(item.get(key), dict)), item)
    users = [item[key] for key in JSON_KEYS["comment_author"] if item.get(key)]
    authors = frozenset().union(*map(get_identities, users))
    type_holders = [item, *(user for user in users if isinstance(user, dict))]
    sender_types = {
        fold_name(each[key][:40])
        for each in type_holders
        for key in JSON_KEYS["sender_type"]
        if isinstance(each.get(key), str)
    }
    is_incoming = True if sender_types & _REQUESTER_TYPES else False if sender_types & _AGENT_TYPES else None
    yield Comment(
        extract_text(get_first_value(item, JSON_KEYS["comment_text"])),
        authors,
        item["incoming"] if isinstance(item.get("incoming"), bool) else is_incoming,
        extract_text(get_first_value(item, JSON_KEYS["comment_time"])),
        get_visibility(item),
        bool(sender_types & _BOT_TYPES) or is_flag_set(item.get("system")) or _is_bot(authors),
    )


def _parse_text(text: str) -> Iterator[Comment]:
    """Split `text` at the entry headers of the journal format that it starts with."""
    for header_pattern, is_newest_first in _JOURNALS:
        if not header_pattern.match(text):
            continue
        entries = list(pairwise([*header_pattern.finditer(text), None]))
        for header, next_header in reversed(entries) if is_newest_first else entries:
            assert header is not None
            parts = {name: part or "" for name, part in header.groupdict().items()}
            body = text[header.end() : next_header.start() if next_header else None]
            yield from _parse_object(parts | {"body": body})
        return
    if not _API_PATH.fullmatch(text):
        yield Comment(text)


def _is_bot(authors: frozenset[str]) -> bool:
    return any(_BOT_NAME.search(name[:200]) for name in authors)
