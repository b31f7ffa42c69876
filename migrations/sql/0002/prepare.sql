-- Records the existing tables for finish.sql, and sets the search path that new functions are pinned to.
DO $$
BEGIN
    PERFORM set_config('search_path', format('ticketsearch, %s, pg_temp', extnamespace::regnamespace), true)
    FROM pg_catalog.pg_extension WHERE extname = 'vector';
    PERFORM set_config('ticketsearch.existing_tables', array_agg(oid)::text, true)
    FROM pg_class WHERE relnamespace = 'ticketsearch'::regnamespace;
END $$;
-- Citus cannot create a function or type after a parallel statement in the same transaction.
SET LOCAL citus.multi_shard_modify_mode = sequential;
-- A pending deferred trigger would prevent ALTER TABLE.
SET LOCAL ticketsearch.defer_statistics = on;
