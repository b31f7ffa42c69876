"""Queries on PostgreSQL's and Citus's catalogues. Relation names are relative to the schema ticketsearch."""

from dataclasses import dataclass

from sqlalchemy import Connection

from ticketsearch.database.statements import execute_sql

_EXTENSION = """
    SELECT extversion AS version, extnamespace::regnamespace::text AS schema
    FROM pg_extension WHERE extname = %(name)s
"""
_INDEXES = """
    SELECT c.relname, i.indisvalid FROM pg_index AS i JOIN pg_class AS c ON c.oid = i.indexrelid
    WHERE c.relnamespace = 'ticketsearch'::regnamespace AND starts_with(c.relname, %(prefix)s) ORDER BY 1
"""
# pg_stat_progress_create_index hides the relation of other roles' builds, and pg_locks does not.
_INDEX_BUILDS = """
    SELECT FROM pg_locks
    WHERE relation = %(relation)s::regclass AND mode = 'ShareUpdateExclusiveLock' AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND pid IN (SELECT pid FROM pg_stat_progress_create_index)
"""
_DISTRIBUTION = """
    SELECT FROM pg_dist_partition WHERE partmethod = 'h' AND logicalrelid = coalesce(
        (SELECT indrelid FROM pg_index WHERE indexrelid = %(relation)s::regclass), %(relation)s::regclass
    )
"""
_EXTENSION_MEMBERS = r"""
    SELECT DISTINCT CASE member.type WHEN 'operator class' THEN object_names[3] ELSE coalesce(
        object_names[2], substring(object_names[1] FROM '\w+$')
    ) END
    FROM pg_depend JOIN pg_extension AS e ON refclassid = e.tableoid AND refobjid = e.oid,
        pg_identify_object_as_address(classid, objid, 0) AS member
    WHERE e.extname = %(name)s AND object_names[1] !~ '\[\]$'
        AND member.type IN ('type', 'function', 'aggregate', 'operator', 'operator class')
"""
# Rules, triggers and policies have no schema of their own, so their identity names their table's.
_DEPENDENT_OBJECTS = """
    SELECT DISTINCT replace(pg_describe_object(classid, objid, objsubid), 'rule _RETURN on ', '')
    FROM pg_depend, pg_identify_object(classid, objid, 0) AS dependent,
        pg_identify_object(refclassid, refobjid, 0) AS referenced
    WHERE deptype = 'n' AND referenced.schema = 'ticketsearch' AND coalesce(
        dependent.schema <> 'ticketsearch', dependent.identity !~ '(^for| on) ticketsearch[.]'
    )
    ORDER BY 1
"""


@dataclass(frozen=True)
class Extension:
    """An installed extension. `schema` is quoted as SQL requires."""

    version: str
    schema: str


def get_extension(connection: Connection, name: str) -> Extension | None:
    """Return the extension called name, or None if this database does not have it."""
    row = execute_sql(connection, _EXTENSION, {"name": name}).one_or_none()
    return None if row is None else Extension(row.version, row.schema)


def get_pgvector_version(connection: Connection) -> tuple[int, ...]:
    """Return pgvector's version, such as (0, 8, 1), or () if this database does not have it."""
    extension = get_extension(connection, "vector")
    return tuple(map(int, extension.version.split("."))) if extension else ()


def list_indexes(connection: Connection, prefix: str) -> dict[str, bool]:
    """Return the name of each index that starts with prefix, and whether the index is valid."""
    return dict(execute_sql(connection, _INDEXES, {"prefix": prefix}).all())


def is_index_build_running(connection: Connection, table: str) -> bool:
    """Return whether a session is building an index of table concurrently."""
    return bool(execute_sql(connection, _INDEX_BUILDS, {"relation": f"ticketsearch.{table}"}).rowcount)


def is_distributed(connection: Connection, relation: str = "tickets") -> bool:
    """Return whether Citus has sharded relation, which is a table or an index."""
    return get_extension(connection, "citus") is not None and bool(
        execute_sql(connection, _DISTRIBUTION, {"relation": f"ticketsearch.{relation}"}).rowcount
    )


def get_relation_size(connection: Connection, relation: str) -> int:
    """Return the bytes of an index, or of a table with its indexes, summed over all Citus nodes."""
    prefix = "citus" if is_distributed(connection, relation) else "pg"
    statement = f"SELECT {prefix}_total_relation_size(%(relation)s::regclass)"
    return int(execute_sql(connection, statement, {"relation": f"ticketsearch.{relation}"}).scalar_one())


def get_pgvector_schema(connection: Connection) -> str:
    """Return the quoted schema of pgvector, which must be installed."""
    return str(execute_sql(connection, _EXTENSION, {"name": "vector"}).one().schema)


def list_extension_members(connection: Connection, name: str) -> list[str]:
    """Return the unqualified names of an extension's types, functions, operators and operator classes."""
    return list(execute_sql(connection, _EXTENSION_MEMBERS, {"name": name}).scalars())


def list_dependent_objects(connection: Connection) -> list[str]:
    """Describe the objects of other schemas that depend on an object of the schema ticketsearch."""
    return list(execute_sql(connection, _DEPENDENT_OBJECTS).scalars())


def is_table_owner(connection: Connection, table: str) -> bool:
    """Return whether the current role has the privileges of table's owner."""
    statement = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = %(relation)s::regclass"
    return bool(execute_sql(connection, statement, {"relation": f"ticketsearch.{table}"}).scalar())


def list_storage_parameters(connection: Connection, table: str) -> list[str]:
    """Return the storage parameters of table, each as name=value."""
    statement = "SELECT unnest(reloptions) FROM pg_class WHERE oid = %(relation)s::regclass"
    return list(execute_sql(connection, statement, {"relation": f"ticketsearch.{table}"}).scalars())
