"""Derive a ticket's description and solution from its comments."""

import re
from typing import Any

from ticketsearch.importing.columns import Layout
from ticketsearch.importing.comments import Comment, get_identities, is_truncated, parse_thread
from ticketsearch.importing.envelopes import parse_count
from ticketsearch.importing.solutions import select_solution
from ticketsearch.importing.values import get_first_value
from ticketsearch.importing.visibility import Visibility, is_internal_label
from ticketsearch.models.ticket import Ticket

# The attribute that lists the attributes with comments, for the keyword index. "comments" is implied.
COMMENT_KEYS_ATTRIBUTE = "comment_keys"
# The attribute that is true if the requester cannot read the note that the resolution came from.
INTERNAL_RESOLUTION_ATTRIBUTE = "resolution_internal"

_LINK_TARGET = re.compile(r" \(\S+\)")


class ThreadReader:
    """Reads the comment columns of one file's records."""

    def __init__(self, layout: Layout, include_restricted: bool) -> None:
        self._layout, self._hints = layout, layout.hint_columns
        self._columns = layout.columns.get("comments", [])
        self._include_restricted = include_restricted

    def get_description(self, values: dict[str, Any]) -> str | None:
        """Return the first comment of the record `values`, in a system that stores the request there."""
        thread = parse_thread({column: values.get(column) for column in self._hints["whole_thread"][:1]})
        thread[1:] = [comment for comment in thread[1:] if not comment.is_automated]
        if (
            thread
            and self._is_readable(thread[0])
            and (len(thread) > 1 or thread[0].is_incoming is not False)
        ):
            return thread[0].text
        return None

    def is_truncated(self, values: dict[str, Any]) -> bool:
        """Return whether the record `values` contains only some of its ticket's comments."""
        if not self._columns:
            return False
        expected_count = parse_count(get_first_value(values, self._hints["comment_count"]))
        return any(is_truncated(values.get(column), expected_count) for column in self._columns)

    def apply_comments(
        self, fields: dict[str, Any], values: dict[str, Any], stored: Ticket | None, has_resolution: bool
    ) -> None:
        """Update the resolution and attributes in `fields` from the record `values`.

        `fields` are those of the `stored` ticket, if any, overwritten with the record's columns.
        `has_resolution` is whether one of those columns gave the resolution.
        """
        attributes = fields["attributes"]
        if keys := [column for column in self._columns if column != "comments" and column in attributes]:
            attributes[COMMENT_KEYS_ATTRIBUTE] = list(dict.fromkeys([*_get_comment_keys(attributes), *keys]))

        if has_resolution:
            if "attributes" in values and self._layout.is_native:
                return
            is_internal = is_internal_label(self._layout.columns["resolution"][0])
        elif self._columns:
            solution = self._resolve_solution(fields, values, stored)
            fields["resolution"] = solution and solution.text
            is_internal = solution is not None and solution.visibility is not Visibility.PUBLIC
        elif fields.get("resolution") or self._layout.is_native:
            return
        else:
            is_internal = False
        if is_internal:
            attributes[INTERNAL_RESOLUTION_ATTRIBUTE] = True
        else:
            attributes.pop(INTERNAL_RESOLUTION_ATTRIBUTE, None)

    def _resolve_solution(
        self, fields: dict[str, Any], values: dict[str, Any], stored: Ticket | None
    ) -> Comment | None:
        thread = parse_thread({column: values.get(column) for column in self._columns})
        previous = None
        if stored and (text := fields.get("resolution")):
            stored_columns = [*self._columns, *_get_comment_keys(stored.attributes)]
            stored_thread = parse_thread({column: stored.attributes.get(column) for column in stored_columns})
            previous = _find_comment([*thread, *stored_thread], text)
            if previous is None:
                # A comment never replaces a solution that came from a column.
                is_internal = stored.attributes.get(INTERNAL_RESOLUTION_ATTRIBUTE)
                return Comment(text, visibility=Visibility.INTERNAL if is_internal else Visibility.PUBLIC)
            if not self._is_readable(previous):
                previous = None
        if fields["status"] != "solved":
            return None
        if self.is_truncated(values):
            return previous
        # An export can have only the latest comment; the previous solution then remains a candidate.
        if previous and previous not in thread:
            thread.insert(0, previous)
        requester = frozenset().union(
            *(get_identities(values.get(each)) for each in self._hints["requester"])
        )
        description = fields.get("description")
        candidates = [each for each in thread if self._is_readable(each) and each.text != description]
        return select_solution(candidates, requester)

    def _is_readable(self, comment: Comment) -> bool:
        return self._include_restricted or comment.visibility is not Visibility.RESTRICTED


def _get_comment_keys(attributes: dict[str, Any]) -> list[str]:
    keys = attributes.get(COMMENT_KEYS_ATTRIBUTE)
    return [key for key in keys if isinstance(key, str)] if isinstance(keys, list) else []


def _find_comment(thread: list[Comment], text: str) -> Comment | None:
    """Return the comment with `text`. Link targets are ignored, since a stored solution can lack them."""
    text = _LINK_TARGET.sub("", text)
    return next((comment for comment in thread if _LINK_TARGET.sub("", comment.text) == text), None)
