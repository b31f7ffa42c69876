"""The statements that call `ticketsearch.search()` and `ticketsearch.similar()`."""

import functools
from collections.abc import Mapping
from typing import Any

from pgvector.sqlalchemy import VECTOR
from sqlalchemy import (
    ARRAY,
    CTE,
    Boolean,
    ColumnElement,
    Connection,
    DateTime,
    Double,
    FromClause,
    Integer,
    Result,
    Select,
    Text,
    bindparam,
    column,
    literal,
    literal_column,
    select,
    table,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import NullType

from ticketsearch.database.adapters import BinaryVector
from ticketsearch.database.functions import SqlType, call_function, call_table_function
from ticketsearch.database.statements import execute_statement
from ticketsearch.models import Ticket

# The columns of the SQL type `ticketsearch.hit`. Those beyond the ticket's are fields of Hit.
HIT_COLUMNS: dict[str, SqlType[Any]] = {
    **{field.name: field.type for field in Ticket.__table__.columns},
    "id": Text,
    "score": Double,
    "cosine": Double,
    "keyword_match": Double,
    "keyword_bonus": Double,
    "age_penalty": Double,
    "strong": Boolean,
    "language_bonus": Double,
    "has_fix": Boolean,
    "same_fix_ids": ARRAY(Text),
    "fix_penalty": Double,
    "duplicate_bonus": Double,
    "vote_bonus": Double,
}
ARGUMENT_TYPES: dict[str, SqlType[Any]] = {
    "query": Text,
    "embedding": NullType,  # a BinaryVector
    "ticket_id": Text,
    "k": Integer,
    "mode": Text,
    "status": Text,
    "categories": ARRAY(Text),
    "ids": ARRAY(Text),
    "offset": Integer,
    "before": DateTime(timezone=True),
    "after": DateTime(timezone=True),
    "attributes": JSONB,
    "exclude_ids": ARRAY(Text),
    "exact": Boolean,
    "distinct_fixes": Boolean,
    "model": Text,
    "keyword_weight": Double,
    "age_weight": Double,
    "votes": Boolean,
    "query_id": Text,
    "keyword_text": Text,
    "prefetched": Text,
}
_PREFETCH_PARAMETERS = (
    "query", "keyword_text", "status", "model", "categories", "before", "after", "attributes",
    "exclude_ids", "exact",
)  # fmt: skip

# Keeps the names of parameters and CTEs apart from those in a `where` condition.
_PREFIX = "ticketsearch_"
_ID_SOURCE = table(f"{_PREFIX}matching_ids", column("ids"))

type HitSelect = Select[*tuple[Any, ...]]


def build_hit_select(function_name: str, arguments: Mapping[str, Any]) -> HitSelect:
    """Return a SELECT of HIT_COLUMNS from `search` or `similar` that any connection can execute.

    `embedding` is a NumPy array. `ids` is a list, or a SELECT of one row with the array column `ids`.
    """
    types = ARGUMENT_TYPES | {"embedding": VECTOR()}
    ids = arguments.get("ids")
    id_source = _materialize(ids) if isinstance(ids, Select) else None
    values: dict[str, ColumnElement[Any]] = {
        name: literal(value, types[name])
        for name, value in arguments.items()
        if not isinstance(value, Select)
    }
    return _select_from_function(function_name, values, id_source)


def execute_hit_function(
    connection: Connection, function_name: str, arguments: Mapping[str, Any]
) -> Result[*tuple[Any, ...]]:
    """Execute the equivalent of `build_hit_select`, faster: with a cached statement and a binary vector.

    There are no rows, instead of an error, if `model` is missing or `embedding` has other dimensions.
    """
    values = {name: value for name, value in arguments.items() if not isinstance(value, Select)}
    has_id_select = isinstance(arguments.get("ids"), Select)
    statement = _get_hit_statement(function_name, tuple(values), has_id_select)
    if has_id_select:
        statement = statement.add_cte(_materialize(arguments["ids"], _ID_SOURCE.name))
    values["dimensions"] = None
    if (embedding := values.get("embedding")) is not None:
        values |= {"embedding": BinaryVector(embedding), "dimensions": len(embedding)}
    return execute_statement(connection, statement, {_PREFIX + name: value for name, value in values.items()})


def prefetch_candidates(connection: Connection, arguments: Mapping[str, Any]) -> str | None:
    """Return the argument `prefetched` for a hybrid search with these arguments, which must have no `ids`."""
    names = tuple(name for name in _PREFETCH_PARAMETERS if name in arguments)
    values = {_PREFIX + name: arguments[name] for name in names}
    return execute_statement(connection, _get_prefetch_statement(names), values).scalar()


@functools.cache
def _get_prefetch_statement(parameter_names: tuple[str, ...]) -> Select[str]:
    arguments = _name_arguments(_bind_parameters(parameter_names))
    return select(call_function("prefetch_candidates", *arguments, returns=Text))


@functools.cache
def _get_hit_statement(
    function_name: str, parameter_names: tuple[str, ...], has_id_select: bool
) -> HitSelect:
    parameters = _bind_parameters(parameter_names)
    dimensions = bindparam(_PREFIX + "dimensions", type_=Integer)
    has_model = call_function("has_model", parameters.get("model"), dimensions, returns=Boolean)
    return _select_from_function(function_name, parameters, _ID_SOURCE if has_id_select else None).where(
        has_model
    )


def _select_from_function(
    function_name: str, arguments: dict[str, ColumnElement[Any]], id_source: FromClause | None
) -> HitSelect:
    if id_source is not None:
        arguments = arguments | {"ids": id_source.c.ids}
    hits = call_table_function(function_name, *_name_arguments(arguments), **HIT_COLUMNS)
    return select(hits) if id_source is None else select(hits).join_from(id_source, hits, true())


def _bind_parameters(names: tuple[str, ...]) -> dict[str, ColumnElement[Any]]:
    return {name: bindparam(_PREFIX + name, type_=ARGUMENT_TYPES[name]) for name in names}


def _name_arguments(arguments: Mapping[str, ColumnElement[Any]]) -> list[ColumnElement[Any]]:
    return [literal_column(f'"{name}"').op("=>")(value) for name, value in arguments.items()]


def _materialize(id_select: Select[Any], name: str | None = None) -> CTE:
    # Citus evaluates a function on the coordinator only if its input is materialised.
    return id_select.cte(name).prefix_with("MATERIALIZED")
