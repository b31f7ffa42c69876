-- Users' views on search() or similar() would prevent replacing those functions. Each gets a stub
-- definition, which keeps its grants and dependents, until data/99_user_views.up.sql restores it.
DO $$
DECLARE
    user_view record;
    definitions text[] := '{}';
BEGIN
    FOR user_view IN
        SELECT c.oid, format(
            'CREATE OR REPLACE VIEW %s.%I %s AS ', c.relnamespace::regnamespace, c.relname, 'WITH (' || array_to_string(c.reloptions, ', ') || ')'
        ) AS header
        FROM pg_class AS c
        WHERE c.relkind = 'v' AND EXISTS (
            SELECT FROM pg_rewrite AS r
            JOIN pg_depend AS d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_proc'::regclass
            JOIN pg_proc AS p ON p.oid = d.refobjid
            WHERE r.ev_class = c.oid AND p.pronamespace = 'ticketsearch'::regnamespace AND p.proname IN ('search', 'similar')
        )
    LOOP
        definitions := definitions || (user_view.header || pg_get_viewdef(user_view.oid));
        EXECUTE user_view.header || 'SELECT ' || (
            SELECT string_agg(format(
                'NULL::%s %s AS %I', format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation::text, attname
            ), ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = user_view.oid AND attnum > 0
        );
    END LOOP;
    PERFORM set_config('ticketsearch.user_views', definitions::text, true);
END $$;

-- Citus does not propagate SET STATISTICS (tables/46_column_statistics.up.sql), so it is run on the shards.
-- That uses other connections, and must therefore precede this transaction's locks.
DO $$
DECLARE
    failure text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        SELECT min(placement.result) FILTER (WHERE NOT placement.success) INTO failure
        FROM (VALUES
            ('tickets', 'title'), ('tickets', 'description'), ('tickets', 'resolution'), ('tickets', 'attributes'),
            ('queries', 'text'), ('embeddings', 'error')
        ) AS target (table_name, column_name)
        JOIN pg_catalog.pg_dist_partition ON logicalrelid = table_name::regclass,
        pg_catalog.run_command_on_placements(logicalrelid, 'ALTER TABLE %s ALTER ' || column_name || ' SET STATISTICS 0') AS placement;
        IF failure IS NOT NULL THEN
            RAISE '%', failure;
        END IF;
    END IF;
END $$;
