"""Map a file's columns to ticket fields."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from datetime import UTC
from functools import lru_cache
from typing import Any

from ticketsearch.errors import InputError
from ticketsearch.importing.statuses import BOOLEAN_STATUSES, KNOWN_STATUSES
from ticketsearch.importing.values import extract_text, get_raw_value, is_empty
from ticketsearch.importing.vocabulary import COLUMNS, HINTS
from ticketsearch.models.ticket import FIELDS, STATUSES
from ticketsearch.text.dates import DateOrderEvidence, parse_datetime
from ticketsearch.text.folding import fold_name, fold_names

MAX_KEYS = 16_384

_NAMES = {name: list(map(fold_name, headers)) for name, headers in COLUMNS["fields"].items()}
_FALLBACK_NAMES = {name: list(map(fold_name, headers)) for name, headers in COLUMNS["fallback"].items()}
_FIELDS_BY_NAME: dict[str, set[str]] = defaultdict(set)
for _field, _names in [*_NAMES.items(), *_FALLBACK_NAMES.items()]:
    for _name in _names:
        _FIELDS_BY_NAME[_name].add(_field)
_CREATION_STEM = re.compile("|".join(COLUMNS["creation_stems"]))
_PARENTHESIZED_SUFFIX = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")  # Created (UTC)
_MULTI_COLUMN_FIELDS = ("resolved_at", "comments")
_VECTOR_NAMES = ("vector", "embedding")
_NUMBER_LIST = re.compile(r"[\[\s]*-?\.?\d")  # excludes the attack vector of a security ticket
_SAMPLE_SIZE = 200
_MAX_DISTINCT_CODES = 40
_MAX_LISTED_NAMES = 30


def get_candidate_fields(header: str) -> set[str]:
    """Return the fields that a column named `header` can contain."""
    return _FIELDS_BY_NAME.get(_get_canonical_name(header), set())


class ColumnProfile:
    """Sample values and date formats of each column, collected in one pass over a file."""

    def __init__(self, headers: Iterable[str]) -> None:
        self.row_count = 0
        self.samples: dict[str, list[str]] = {header: [] for header in headers}  # the first non-empty values
        self.date_evidence: dict[str, DateOrderEvidence] = defaultdict(DateOrderEvidence)

    def add_record(self, values: dict[str, Any]) -> None:
        """Add one row's `values`. Raises InputError above MAX_KEYS distinct columns."""
        self.row_count += 1
        for column, value in values.items():
            sample = self.samples.get(column)
            if sample is None:
                if len(self.samples) >= MAX_KEYS:
                    raise InputError(f"its objects have more different keys than the limit of {MAX_KEYS:,}.")
                sample = self.samples[column] = []
            if len(sample) < _SAMPLE_SIZE and not is_empty(value):
                sample.append(_extract_sample(value))
            if isinstance(value, dict):
                value = get_raw_value(value) or value.get("display_value")
            if isinstance(value, str) and len(value) < 60 and value.lstrip()[:1].isdigit():
                self.date_evidence[column].add_date(value.strip())

    def is_mostly_in(self, column: str, folded_names: Container[str]) -> bool:
        """Return whether most sampled values of `column` are among `folded_names`."""
        counts = Counter(fold_name(value) in folded_names for value in self.samples[column])
        return counts[True] > counts[False]

    def has_dates(self, column: str) -> bool:
        """Return whether the first sampled value of `column` is a date, other than a short number."""
        value = next(iter(self.samples[column]), "")
        if len(value) < 8:
            return False
        for order in ("dmy", "mdy"):
            try:
                return parse_datetime(value, order, UTC) is not None
            except InputError:
                continue
        return False


@dataclass
class Layout:
    """The role of each column of a file."""

    columns: dict[str, list[str]] = field(default_factory=dict)  # by field
    hint_columns: dict[str, list[str]] = field(default_factory=dict)  # by key of [hints] in columns.toml
    status_codes: dict[str, str] = field(default_factory=dict)  # valid only for this file's system
    vector_columns: list[str] = field(default_factory=list)
    is_native: bool = False  # the columns have the names of Ticket's fields


def resolve_layout(profile: ColumnProfile, mapped_columns: dict[str, str]) -> Layout:
    """Assign the columns of `profile` to fields. `mapped_columns` are the user's, and take precedence.

    Raises InputError if a mapped column does not exist.
    """
    return _LayoutResolver(profile).resolve(mapped_columns)


def format_names(names: list[str], quoted: bool = True) -> str:
    """Return a comma-separated, truncated list of `names` for a message."""
    items = [repr(name[:40]) if quoted else name[:40] for name in names[:_MAX_LISTED_NAMES]]
    return ", ".join(items + ["…"] * (len(names) > _MAX_LISTED_NAMES)) or "none"


class _LayoutResolver:
    """Each step assigns only fields and columns that the earlier steps left unassigned."""

    def __init__(self, profile: ColumnProfile) -> None:
        self._profile = profile
        self._headers = list(profile.samples)
        self._unassigned = dict.fromkeys(self._headers)
        self._system = _detect_system(fold_names(self._headers))
        self._layout = Layout()

    def resolve(self, mapped_columns: dict[str, str]) -> Layout:
        layout, profile = self._layout, self._profile
        self._assign_mapped_columns(mapped_columns)
        layout.vector_columns = [
            column
            for column in self._unassigned
            if fold_name(column) in _VECTOR_NAMES and any(map(_NUMBER_LIST.match, profile.samples[column]))
        ]
        layout.is_native = self._is_native()
        if layout.is_native:
            for name in FIELDS:
                self._assign(name, [name] if name in self._unassigned and name in _NAMES else [])
        for name, headers in self._system.get("fields", {}).items():
            self._assign(name, self._find_plausible_columns(name, map(fold_name, headers)))
        self._assign_outcome_and_status()
        for name, headers in [*_NAMES.items(), *_FALLBACK_NAMES.items()]:
            self._assign(name, self._find_plausible_columns(name, headers))
        named_like_creation = [each for each in self._unassigned if _CREATION_STEM.search(fold_name(each))]
        self._assign("created_at", [each for each in named_like_creation if profile.has_dates(each)])

        layout.columns = {name: layout.columns[name] for name in _NAMES if layout.columns.get(name)}
        layout.status_codes = self._get_status_codes()
        for hint, names in HINTS.items():
            names |= fold_names(self._system.get("hints", {}).get(hint, ()))
            layout.hint_columns[hint] = [header for header in self._headers if fold_name(header) in names]
        return layout

    def _assign(self, name: str, columns: list[str]) -> None:
        if name in self._layout.columns or not columns:
            return
        # An empty column does not take precedence over one with values.
        columns = [column for column in columns if self._profile.samples[column]] or columns
        allows_several = name in _MULTI_COLUMN_FIELDS or name in self._system.get("multi_column_fields", ())
        self._layout.columns[name] = columns if allows_several else columns[:1]
        for column in self._layout.columns[name]:
            self._unassigned.pop(column, None)

    def _assign_mapped_columns(self, mapped_columns: dict[str, str]) -> None:
        for name, column in mapped_columns.items():
            if not column:
                self._layout.columns[name] = []
                continue
            matches = [header for header in self._headers if fold_name(header) == fold_name(column)]
            if not matches:
                raise InputError(
                    f"--map names the column {column!r:.60}, but it has only {format_names(self._headers)}."
                )
            self._assign(name, [column] if column in matches else matches)

    def _assign_outcome_and_status(self) -> None:
        profile = self._profile
        self._assign("outcome", self._find_columns(_NAMES["outcome"]))
        ambiguous_columns = self._find_columns(sorted(HINTS["text_or_code"]))
        code_columns = [
            column for column in ambiguous_columns if profile.is_mostly_in(column, KNOWN_STATUSES)
        ]
        self._assign("outcome", code_columns)
        # A manually edited column can mix codes and solutions; it is then used for both.
        for column in code_columns:
            if any(fold_name(value) not in KNOWN_STATUSES for value in profile.samples[column]):
                self._unassigned[column] = None
        self._assign("status", self._find_columns(_NAMES["status"]))
        flag_columns = self._find_columns(sorted(HINTS["closed_flag"]))
        self._assign(
            "status", [each for each in flag_columns if profile.is_mostly_in(each, BOOLEAN_STATUSES)]
        )

    def _find_columns(self, names: Iterable[str]) -> list[str]:
        """Return the unassigned columns with one of the folded `names`: exact matches first, then by rank."""
        ranks = {name: index for index, name in reversed(list(enumerate(names)))}
        columns = [column for column in self._unassigned if _get_canonical_name(column) in ranks]
        return sorted(
            columns, key=lambda each: (fold_name(each) not in ranks, ranks[_get_canonical_name(each)])
        )

    def _find_plausible_columns(self, name: str, headers: Iterable[str]) -> list[str]:
        return [
            each for each in self._find_columns(headers) if _is_plausible(name, self._profile.samples[each])
        ]

    def _is_native(self) -> bool:
        columns, samples = self._unassigned, self._profile.samples
        has_native_statuses = "status" in samples and self._profile.is_mostly_in("status", STATUSES)
        if "id" not in columns:
            return False
        if "title" in columns and "status" in columns and has_native_statuses:
            return True
        has_only_native_columns = samples.keys() <= {*FIELDS, *_VECTOR_NAMES}
        return has_only_native_columns and (has_native_statuses or not samples.get("status"))

    def _get_status_codes(self) -> dict[str, str]:
        for column in self._layout.columns.get("status", ())[:1]:
            is_flag = _get_canonical_name(column) in HINTS["closed_flag"]
            if is_flag and self._profile.is_mostly_in(column, BOOLEAN_STATUSES):
                return BOOLEAN_STATUSES | {"": "open"}
        codes_by_status = self._system.get("codes", {})
        return {fold_name(code): status for status, codes in codes_by_status.items() for code in codes}


def _detect_system(folded_headers: frozenset[str]) -> dict[str, Any]:
    systems: dict[str, dict[str, Any]] = COLUMNS["systems"]
    for system in systems.values():
        if all(folded_headers & fold_names(names) for names in system["signature"]):
            return system
    return {}


@lru_cache(maxsize=8192)
def _get_canonical_name(header: str) -> str:
    name = fold_name(header[:200])
    if name.rstrip("0123456789") in _NAMES["comments"]:  # pandas numbers repeated columns: Comment.1
        return name.rstrip("0123456789")
    return name if name in _FIELDS_BY_NAME else fold_name(_PARENTHESIZED_SUFFIX.sub("", header[:200]))


def _is_plausible(name: str, sample: list[str]) -> bool:
    """Return whether a column with the values `sample` can contain the field `name`."""
    if name == "comments":  # GitHub's column is the comment count
        return not sample or not all(value.isdigit() for value in sample)
    if name == "outcome":  # few distinct codes, not sentences
        codes = [value for value in sample if len(value.split()) <= 4 and not value.endswith(".")]
        return 2 * len(codes) >= len(sample) and len(set(sample)) <= _MAX_DISTINCT_CODES
    if name in ("created_at", "resolved_at"):
        # "Closed" can be a boolean, and "Megoldási idő" a duration.
        return not sample or any(len(re.findall(r"\d", value)) >= 4 for value in sample)
    return True


def _extract_sample(value: Any) -> str:
    try:
        return extract_text(value)[:100]
    except InputError:
        return ""  # reported when the row is parsed
