"""The options of a search and their validation, which runs first so that no mistake aborts a transaction."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, cast

from sqlalchemy import ColumnExpressionArgument, Select, func, literal_column, select
from sqlalchemy.sql import COLLECT_CARTESIAN_PRODUCTS
from sqlalchemy.sql.roles import ExpressionElementRole

from ticketsearch.database.functions import match_any
from ticketsearch.errors import InputError
from ticketsearch.models.ticket import (
    MAX_TEXT_LENGTH,
    STATUSES,
    Status,
    Ticket,
    parse_utc_time,
    sanitize_attributes,
    sanitize_text,
)
lazy from ticketsearch.vectors import validate_k

type Mode = Literal["hybrid", "semantic", "keyword"]
type StatusFilter = Status | Literal["any"]
MODES: tuple[Mode, ...] = ("hybrid", "semantic", "keyword")
MAX_K = 2**31 - 1
MAX_WEIGHT = 100

# The collation of an argument applies to all text processing in the function.
_SELECT_ID_ARRAY = select(
    func.coalesce(func.array_agg(Ticket.id.collate("default")), literal_column("'{}'")).label("ids")
)


class SearchOptions(TypedDict, total=False):
    """The keyword arguments of every search method. None selects the default.

    An empty list for `category`, `ids` or `attributes` matches no ticket.
    """

    mode: Mode | None  # default: hybrid
    status: StatusFilter | Sequence[StatusFilter] | None  # default: solved
    category: str | Iterable[str] | None  # any of these
    before: date | str | None  # created_at < before; age is counted from this time
    after: date | str | None  # created_at >= after
    # JSON that the ticket's attributes must contain, or a list of alternatives
    attributes: dict[str, Any] | Sequence[dict[str, Any]] | None
    where: ColumnExpressionArgument[bool] | None  # a condition on Ticket
    ids: Iterable[str] | None  # only these tickets
    exclude: str | Iterable[str] | None  # not these tickets
    offset: int | None  # the number of hits to skip
    exact: bool  # ignore the indexes
    distinct_fixes: bool  # one hit for each distinct fix, with the other tickets in `same_fix_ids`
    rerank: bool  # reorder the best hits with the cross-encoder
    keyword_weight: float | None  # overrides the stored weight
    age_weight: float | None
    votes: bool | None  # let the labels of similar queries count; default: True
    query_id: str | None  # evaluate as this labelled query, without its own labels or later ones


def build_sql_arguments(k: int, options: SearchOptions) -> dict[str, Any]:
    """Return k and options as arguments of the SQL functions; None stands for a default.

    Raises InputError if an option is invalid, and TypeError if it is unknown.
    """
    if unknown_names := options.keys() - SearchOptions.__optional_keys__:
        raise TypeError(f"Search has no option {min(unknown_names)!r}.")
    if (mode := options.get("mode") or "hybrid") not in MODES:
        raise InputError(f"mode must be hybrid, semantic or keyword; got {mode!r:.60}.")
    before, after, where = options.get("before"), options.get("after"), options.get("where")
    query_id = options.get("query_id")
    ids = validate_names("ids", options.get("ids"))
    return {
        "k": min(validate_k(k), MAX_K),
        "offset": _validate_offset(options.get("offset")) or None,
        "mode": str(mode),
        "status": ",".join(parse_statuses(options.get("status"))),
        "categories": validate_names("category", options.get("category")),
        "before": None if before is None else parse_utc_time("before", before),
        "after": None if after is None else parse_utc_time("after", after),
        "attributes": _validate_attributes(options.get("attributes")),
        "ids": ids if where is None else _select_matching_ids(where, ids),
        "exclude_ids": validate_names("exclude", options.get("exclude")),
        "distinct_fixes": bool(options.get("distinct_fixes")) or None,
        "exact": bool(options.get("exact")) or None,
        "keyword_weight": _validate_weight("keyword_weight", options.get("keyword_weight")),
        "age_weight": _validate_weight("age_weight", options.get("age_weight")),
        "votes": None if options.get("votes") in (None, True) else False,
        "query_id": None if query_id is None else sanitize_text(str(query_id)),
    }


def validate_query(text: object) -> str:
    """Return text sanitised and stripped. Raises InputError unless it is a non-blank string."""
    if not isinstance(text, str):
        raise InputError(f"A query must be text, not {type(text).__name__}.")
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"The query is longer than {MAX_TEXT_LENGTH:,} characters.")
    if not (text := sanitize_text(text).strip()):
        raise InputError("The query is empty.")
    return text


def validate_names(parameter: str, value: object) -> list[str] | None:
    """Return one string or several as a sanitised list. Raises InputError, naming parameter."""
    if value is None:
        return None
    names: list[Any] = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"{parameter} must be text or a list of texts; got {name!r:.60}.")
    return list(map(sanitize_text, names))


def _validate_offset(offset: object) -> int:
    if offset is None:
        return 0
    if isinstance(offset, bool) or not isinstance(offset, Integral) or int(offset) < 0:
        raise InputError(f"offset must be an integer of at least 0; got {offset!r:.60}.")
    return min(int(offset), MAX_K)


def _validate_attributes(attributes: object) -> dict[str, Any] | list[dict[str, Any]] | None:
    if isinstance(attributes, list | tuple):
        return [sanitize_attributes(alternative) for alternative in attributes]
    return sanitize_attributes(attributes) or None


def _select_matching_ids(where: Any, ids: list[str] | None) -> Select[Any]:
    """Return a SELECT of one array of the ids that meet where, and are in ids if given."""
    # A bool results from comparing an instance's attribute, and would match every ticket or none.
    if not isinstance(where, ExpressionElementRole):
        raise InputError(f"where must be a SQLAlchemy condition on Ticket; got {where!r:.60}.")
    statement = _SELECT_ID_ARRAY.where(cast("Any", where))
    # The public get_final_froms() compiles the statement, which takes as long as a fast search.
    if any(source != Ticket.__table__ for source in cast("Any", statement.whereclause)._from_objects):
        _check_tables_are_joined(statement)
    return statement if ids is None else statement.where(match_any(Ticket.id, ids))


def _check_tables_are_joined(statement: Select[Any]) -> None:
    """Raise InputError for a Cartesian product, which would match every ticket."""
    compiled: Any = statement.compile(linting=COLLECT_CARTESIAN_PRODUCTS)
    if compiled.from_linter.lint()[0]:
        raise InputError(
            "where uses a table that it does not join to Ticket; write Ticket.id.in_(select(...).where(...))."
        )


def parse_statuses(status: str | Sequence[str] | None) -> list[StatusFilter]:
    """Return the statuses in a list or a comma-separated string. Raises InputError for an unknown one."""
    if status is None:
        return ["solved"]
    words = status.split(",") if isinstance(status, str) else status
    names = {str(word).strip().lower() for word in words} if isinstance(words, Sequence | set) else set()
    if not names or not names <= {*STATUSES, "any"}:
        raise InputError(f"status must be solved, open, rejected or any; got {status!r:.60}.")
    return ["any"] if "any" in names else [name for name in STATUSES if name in names]


def _validate_weight(parameter: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not math.isfinite(value) or not 0 <= float(value) <= MAX_WEIGHT:
        raise InputError(f"{parameter} must be between 0 and {MAX_WEIGHT}; got {value!r:.60}.")
    return float(value)
