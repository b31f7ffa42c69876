"""The options of an import, and the subset that is saved for later files with the same headers."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ticketsearch.errors import InputError
from ticketsearch.importing.vocabulary import COLUMNS
from ticketsearch.models.ticket import STATUSES
from ticketsearch.text.folding import fold_name


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The options of `ticketsearch import`. Raises InputError for an invalid value."""

    columns: dict[str, str] = field(default_factory=dict)  # field: column, or "" for none
    statuses: dict[str, str] = field(default_factory=dict)  # name in the file: solved, open or rejected
    default_status: str | None = None
    date_order: str | None = None  # dmy, mdy or ymd
    usual_date_order: str | None = None  # applies only if the dates in the file are ambiguous
    timezone: str | None = None  # None for the remembered one, or else UTC
    id_prefix: str | None = None  # None for the remembered one, or else no prefix
    make_ids: bool = False
    encoding: str | None = None
    sheet: str | None = None
    overwrite: bool = False
    include_restricted: bool = False
    restore: Collection[str] = ()  # ids whose rows override deletions, edits and newer data; "*" for all
    forget: bool = False
    ignore_vectors: bool = False
    defer: bool = False
    dry_run: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "restore", {self.restore} if isinstance(self.restore, str) else {*self.restore}
        )
        _check_choices("field", self.columns, tuple(COLUMNS["fields"]))
        _check_choices("status", {*self.statuses.values(), self.default_status} - {None}, STATUSES)
        _check_choices("date order", {self.date_order, self.usual_date_order} - {None}, ("dmy", "mdy", "ymd"))
        try:
            ZoneInfo(self.timezone or "UTC")
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise InputError(
                f"There is no time zone {self.timezone!r:.60}; give --timezone a name like Europe/Budapest."
            ) from None

    def build_saved_options(self, remembered: dict[str, Any]) -> dict[str, Any]:
        """Return the options that replace `remembered`. Systems that share headers differ in their prefix."""
        options = {
            "columns": self.columns,
            "statuses": self.statuses,
            "date_order": self.date_order or self.usual_date_order,
            "make_ids": self.make_ids,
            # Omitting it once must not delete what it imported.
            "include_restricted": self.include_restricted,
            "timezones": get_saved_timezones(remembered) | {self.id_prefix or "": self.timezone or "UTC"},
        }
        return {name: value for name, value in options.items() if value}

    def merge_remembered(self, remembered: dict[str, Any]) -> Self:
        """Return these options merged over the saved options `remembered`."""
        overridden_names = {fold_name(name) for name in self.statuses}
        statuses = {
            name: status
            for name, status in remembered.get("statuses", {}).items()
            if fold_name(name) not in overridden_names
        }
        timezones = get_saved_timezones(remembered)
        id_prefix = self.id_prefix
        if id_prefix is None:
            id_prefix = next(iter(timezones)) if len(timezones) == 1 else ""
        return replace(
            self,
            id_prefix=id_prefix,
            timezone=self.timezone or timezones.get(id_prefix),
            columns=remembered.get("columns", {}) | self.columns,
            statuses=statuses | self.statuses,
            usual_date_order=self.usual_date_order or remembered.get("date_order"),
            include_restricted=self.include_restricted or remembered.get("include_restricted", False),
            make_ids=self.make_ids or (remembered.get("make_ids", False) and "id" not in self.columns),
        )


def get_saved_timezones(saved_options: dict[str, Any]) -> dict[str, str]:
    """Map each id prefix that was used with some headers to its time zone."""
    return dict(saved_options.get("timezones", {}))


def format_arguments(saved_options: dict[str, Any], id_prefix: str) -> str:
    """Return those of `saved_options` that apply to `id_prefix`, as command-line arguments."""
    arguments = []
    for name, column in saved_options.get("columns", {}).items():
        arguments += ["--map", f"{name}={column}"]
    for name, status in saved_options.get("statuses", {}).items():
        arguments += [f"--{status}", name]
    if order := saved_options.get("date_order"):
        arguments += ["--date-order", order]
    if timezone := get_saved_timezones(saved_options).get(id_prefix):
        arguments += ["--id-prefix", id_prefix] * bool(id_prefix) + ["--timezone", timezone] * (
            timezone != "UTC"
        )
    arguments += ["--include-restricted"] * saved_options.get("include_restricted", False)
    return shlex.join(arguments + ["--make-ids"] * saved_options.get("make_ids", False))


def _check_choices(option_name: str, values: Any, allowed: tuple[str, ...]) -> None:
    for value in values:
        if value not in allowed:
            raise InputError(f"There is no {option_name} {value!r:.60}; choose from {', '.join(allowed)}.")
