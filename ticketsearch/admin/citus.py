"""Distributing the tickets over a Citus cluster. Citus does the sharding and routing."""

from graphlib import TopologicalSorter

from sqlalchemy import Connection, Engine

from ticketsearch.database import catalog, migration_runner
from ticketsearch.database.statements import execute_sql, translate_errors
from ticketsearch.errors import DatabaseError

# Each must be in effect in every session, on the coordinator and on every worker.
REQUIRED_SETTINGS = {
    "citus.enable_unsafe_triggers": "on",  # for the trigger on tickets
    "citus.propagate_set_commands": "local",  # for the HNSW settings
}
REFERENCE_TABLES = ("models", "queries", "query_embeddings", "boilerplate", "boilerplate_patterns")
DISTRIBUTION_COLUMNS = {
    "tickets": "id",
    "keywords": "ticket_id",
    "embeddings": "ticket_id",
    "lsh_hashes": "ticket_id",
    "labels": "ticket_id",
    "removals": "ticket_id",
}

# These are dropped during distribution: no foreign key may join a distributed table to a local one, and
# copying the tickets into shards must fire no trigger. The keys that refer to queries are not recreated,
# because with them Citus refuses to insert a query in a transaction that has searched.
_FOREIGN_KEYS_AND_TRIGGERS = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) AS drop_sql,
        CASE WHEN confrelid <> 'ticketsearch.queries'::regclass THEN format(
            'ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)
        ) END AS create_sql
    FROM pg_constraint WHERE connamespace = 'ticketsearch'::regnamespace AND contype = 'f'
    UNION ALL
    SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass), pg_get_triggerdef(pg_trigger.oid)
    FROM pg_trigger JOIN pg_class AS c ON c.oid = tgrelid
    WHERE c.relnamespace = 'ticketsearch'::regnamespace AND NOT tgisinternal
"""
_FUNCTION_DEPENDENCIES = """
    SELECT p.oid::regprocedure::text AS signature,
        array_agg(d.refobjid::regprocedure::text) FILTER (WHERE d.refclassid = d.classid) AS callees,
        bool_or(c.relkind <> 'c') AS reads_table  -- 'c' is a composite type
    FROM pg_proc AS p JOIN pg_depend AS d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid
    LEFT JOIN pg_class AS c ON d.refclassid = c.tableoid AND d.refobjid = c.oid
    WHERE p.pronamespace = 'ticketsearch'::regnamespace
    GROUP BY p.oid HAVING NOT bool_or(d.deptype = 'e') ORDER BY 1
"""
_SETTING_VALUES = (
    "SELECT result FROM run_command_on_workers('SHOW ' || %(name)s) UNION SELECT current_setting(%(name)s)"
)


def distribute_tables(engine: Engine) -> None:
    """Distribute an empty or populated database in one transaction, which blocks writes and searches.

    Does nothing if the database is already distributed.

    Raises:
        DatabaseError: The extension, the workers or a setting in REQUIRED_SETTINGS is missing.
    """
    statements = _plan_distribution(engine)
    with translate_errors(), engine.begin() as connection:
        for statement in statements:
            execute_sql(connection, statement)


def build_distribute_sql(engine: Engine) -> list[str]:
    """Return the transaction that `distribute_tables` would run now. Raises the same errors."""
    statements = _plan_distribution(engine)
    return ["BEGIN", *statements, "COMMIT"] if statements else []


def list_distributable_functions(connection: Connection) -> list[str]:
    """Return the signatures of the functions that workers get, each after the functions that it depends on.

    A function that is bound to a table, directly or through another function, stays on the coordinator.
    """
    functions = execute_sql(connection, _FUNCTION_DEPENDENCIES).all()
    callees = {function.signature: function.callees or [] for function in functions}
    local_functions = {function.signature for function in functions if function.reads_table}
    signatures = []
    for signature in TopologicalSorter(callees).static_order():
        if local_functions.intersection(callees.get(signature, ())):
            local_functions.add(signature)
        elif signature in callees and signature not in local_functions:
            signatures.append(signature)
    return signatures


def _plan_distribution(engine: Engine) -> list[str]:
    with migration_runner.connect_checked(engine) as connection:
        if prerequisites := _list_missing_prerequisites(connection):
            raise DatabaseError(f"Citus is not ready: {'; '.join(prerequisites)}.")
        if catalog.is_distributed(connection):
            return []
        recreated_objects = execute_sql(connection, _FOREIGN_KEYS_AND_TRIGGERS).all()
        signatures = list_distributable_functions(connection)
    tables = [f"ticketsearch.{table}" for table in (*DISTRIBUTION_COLUMNS, *REFERENCE_TABLES)]
    return [
        "SET LOCAL lock_timeout = '5s'",
        "SET LOCAL citus.multi_shard_modify_mode = sequential",
        # A function body can declare variables of a type that the workers get later.
        "SET LOCAL check_function_bodies = off",
        f"LOCK {', '.join(tables)}",
        *(row.drop_sql for row in recreated_objects),
        *(
            f"SELECT create_distributed_table('ticketsearch.{table}', '{column}', "
            f"colocate_with => '{'none' if table == 'tickets' else 'ticketsearch.tickets'}')"
            for table, column in DISTRIBUTION_COLUMNS.items()
        ),
        *(f"SELECT create_reference_table('ticketsearch.{table}')" for table in REFERENCE_TABLES),
        *(f"SELECT truncate_local_data_after_distributing_table('{table}')" for table in tables),
        *(f"SELECT create_distributed_function('{signature}')" for signature in signatures),
        "SELECT ticketsearch.configure_citus()",
        *(row.create_sql for row in recreated_objects if row.create_sql),
        "SELECT ticketsearch.configure_triggers()",
    ]


def _list_missing_prerequisites(connection: Connection) -> list[str]:
    if catalog.get_extension(connection, "citus") is None:
        return ["run CREATE EXTENSION citus in this database, on the coordinator and on every worker"]
    if not execute_sql(connection, "SELECT FROM citus_get_active_worker_nodes()").rowcount:
        return ["add a worker with citus_add_node()"]
    return [
        f"set {name} = {value} on the coordinator and on every worker"
        for name, value in REQUIRED_SETTINGS.items()
        if set(execute_sql(connection, _SETTING_VALUES, {"name": name}).scalars()) != {value}
    ]
