"""Map a system's status names and outcome codes to solved, open or rejected."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ticketsearch.errors import InputError
from ticketsearch.importing.options import ImportOptions
from ticketsearch.importing.values import extract_text, get_raw_value, is_empty
from ticketsearch.importing.vocabulary import COLUMNS, HINTS, STATUS_TABLE
from ticketsearch.models.ticket import STATUSES
from ticketsearch.text.folding import fold_name, fold_names, fold_text

if TYPE_CHECKING:
    from ticketsearch.importing.columns import Layout

KNOWN_STATUSES = {fold_name(name): status for status in STATUSES for name in STATUS_TABLE[status]}
BOOLEAN_STATUSES = {fold_name(name): "solved" for name in STATUS_TABLE["yes"]} | {
    fold_name(name): "open" for name in STATUS_TABLE["no"]
}
MAX_REPORTED_NAMES = 50

_OPEN_PREFIXES = tuple(fold_names(STATUS_TABLE["open_prefixes"]))
_OPEN_SUFFIXES = tuple(fold_names(STATUS_TABLE["open_suffixes"]))
_NO_OUTCOME = fold_names(STATUS_TABLE["no_outcome"])
_STALLED, _DECLINED = (
    re.compile(rf"\b(?:{'|'.join(STATUS_TABLE[name])})") for name in ("stalled_patterns", "declined_patterns")
)
_OUTCOME_COLUMNS = fold_names(COLUMNS["fields"]["outcome"]) | HINTS["text_or_code"]
_NAME_PART = re.compile(r"[^-–/:,()]+")
_MAX_NAME_LENGTH = 200


class StatusResolver:
    """Determines the status of each record of one file, and counts the status names."""

    def __init__(self, layout: Layout, options: ImportOptions, headers: list[str]) -> None:
        self._layout, self._default_status = layout, options.default_status
        self._overrides = layout.status_codes | {
            fold_name(name): status for name, status in options.statuses.items()
        }
        self._outcome_columns = layout.columns.get("outcome", [])
        self._outcome_is_text = self._outcome_columns == layout.columns.get("resolution")
        markers = {} if layout.is_native else STATUS_TABLE["rejection_markers"]
        self._rejection_markers = {
            each: markers[fold_name(each)] for each in headers if fold_name(each) in markers
        }
        self.name_counts: Counter[tuple[str, str]] = Counter()  # by (name in the file, status)
        self.unknown_outcomes: set[str] = set()

    def resolve_status(self, values: dict[str, Any]) -> str:
        """Return the status of the record `values`. Raises InputError if it is missing or unknown."""
        value = values.get(self._layout.columns["status"][0])
        name = extract_text(value)
        status = self._map_name(name) if name else self._default_status or self._map_name("")
        if status is None and (code := get_raw_value(value)):
            status = self._map_name(extract_text(code))
        # The system's own category overrides an open or unknown name, such as "Approved".
        if status is None or (name and status == "open" and fold_name(name) not in self._overrides):
            status = next(filter(None, self._iter_category_statuses(value, values)), status)
            if status == "solved" and _is_stalled(name):
                status = "rejected"
        if status is None:
            raise InputError(
                f"the status {name!r:.60} is unknown; map it with --solved, --open or --rejected"
                if name
                else "it has no status; add --default-status open, solved or rejected"
            )
        if status == "solved" and (reason := self._find_rejection_reason(values)):
            status, name = "rejected", f"{name} {reason}"
        key = (name[:60] or "empty", status)
        if key in self.name_counts or len(self.name_counts) < MAX_REPORTED_NAMES:
            self.name_counts[key] += 1
        return status

    def has_rejecting_outcome(self, attributes: Mapping[str, Any]) -> bool:
        """Return whether stored `attributes` contain an outcome code that means rejected."""
        return any(
            fold_name(name) in _OUTCOME_COLUMNS and self._map_outcome(extract_text(value)) == "rejected"
            for name, value in attributes.items()
        )

    def _map_name(self, name: str) -> str | None:
        name = name[:_MAX_NAME_LENGTH]
        return self._overrides.get(fold_name(name)) or _map_status_name(name)

    def _map_outcome(self, outcome: str) -> str | None:
        outcome = outcome[:_MAX_NAME_LENGTH]
        key = fold_name(outcome)
        if key in self._overrides:
            return self._overrides[key]
        if not key or key in _NO_OUTCOME:
            return "solved"
        if self._outcome_is_text and (len(outcome.split()) > 4 or outcome.endswith(".")):
            return KNOWN_STATUSES.get(key)  # a sentence can contain any word
        return "rejected" if _is_stalled(outcome) else _map_status_name(outcome)

    def _iter_category_statuses(self, value: Any, values: dict[str, Any]) -> Iterator[str | None]:
        """Yield what the status object `value` and the record's other columns imply, or None for each."""
        hints = self._layout.hint_columns
        embedded = value if isinstance(value, dict) else {}
        for category in (embedded.get("statusCategory"), *map(values.get, hints["status_category"])):
            key = category.get("key") if isinstance(category, dict) else None
            yield _map_status_name(extract_text(key or category)[:_MAX_NAME_LENGTH])
        flags = [embedded.get("is_closed"), *map(values.get, hints["system_closed_flag"])]
        statuses = {
            BOOLEAN_STATUSES.get(fold_name(extract_text(each))) for each in flags if not is_empty(each)
        }
        yield "solved" if "solved" in statuses else "open" if "open" in statuses else None
        for column in hints["system_open_flag"]:
            inverse = BOOLEAN_STATUSES.get(fold_name(extract_text(values.get(column))))
            yield {"solved": "open", "open": "solved"}.get(inverse or "")

    def _find_rejection_reason(self, values: dict[str, Any]) -> str | None:
        for column, marker in self._rejection_markers.items():
            if marker in str(values.get(column)).lower():
                return f"with {column} {marker}"
        for column in self._outcome_columns:
            outcome = extract_text(values.get(column))
            status = self._map_outcome(outcome)
            if status == "rejected":
                return f"as {outcome}"
            if (
                status is None
                and not self._outcome_is_text
                and len(self.unknown_outcomes) < MAX_REPORTED_NAMES
            ):
                self.unknown_outcomes.add(outcome[:60])
        return None


@lru_cache(maxsize=1024)
def _map_status_name(name: str) -> str | None:
    key = fold_name(name)
    # Names can be numbered for sorting: "6 - Resolved".
    if status := KNOWN_STATUSES.get(key) or KNOWN_STATUSES.get(key.lstrip("0123456789")):
        return status
    if key.startswith(_OPEN_PREFIXES) or key.endswith(_OPEN_SUFFIXES):
        return "open"
    # A name can combine a status and an outcome: "Closed - Won't fix".
    statuses = {KNOWN_STATUSES.get(fold_name(part)) for part in _NAME_PART.findall(name) if part.strip()}
    if _is_stalled(name):
        is_closed = "solved" in statuses or KNOWN_STATUSES.get(fold_name(name.split()[0])) == "solved"
        return "rejected" if is_closed else "open"
    if statuses == {"solved", "rejected"} or _DECLINED.search(_split_words(name)):
        return "rejected"
    return statuses.pop() if len(statuses) == 1 else None


def _is_stalled(name: str) -> bool:
    """Return whether `name` states that work stopped before a solution, as "Needs more info" does."""
    return bool(_STALLED.search(_split_words(name[:_MAX_NAME_LENGTH])))


def _split_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("['’]", "", fold_text(name))))
