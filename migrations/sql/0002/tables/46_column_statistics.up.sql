SET LOCAL citus.enable_ddl_propagation = off;
ALTER TABLE tickets ALTER title SET STATISTICS 0, ALTER description SET STATISTICS 0,
    ALTER resolution SET STATISTICS 0, ALTER attributes SET STATISTICS 0;
ALTER TABLE queries ALTER text SET STATISTICS 0;
ALTER TABLE embeddings ALTER error SET STATISTICS 0;
SET LOCAL citus.enable_ddl_propagation = on;

-- A target of 0 leaves the existing samples in pg_statistic. Setting a column's type removes them, also from
-- Citus shards, and rewrites nothing; but it fails if a view, policy or trigger uses the column.
DO $$
DECLARE
    target record;
BEGIN
    FOR target IN
        SELECT c.oid AS table_id, c.relname::text AS table_name, a.attname::text AS column_name, a.attnum, a.atttypid::regtype AS type
        FROM pg_attribute AS a JOIN pg_class AS c ON c.oid = a.attrelid
        WHERE c.oid IN ('tickets'::regclass, 'queries'::regclass, 'embeddings'::regclass)
            AND a.attname IN ('title', 'description', 'resolution', 'attributes', 'text', 'error')
    LOOP
        BEGIN
            EXECUTE format('ALTER TABLE %I ALTER %I TYPE %s', target.table_name, target.column_name, target.type);
        EXCEPTION WHEN feature_not_supported THEN
            IF current_setting('server_version_num')::integer >= 180000 THEN
                PERFORM pg_clear_attribute_stats('ticketsearch', target.table_name, target.column_name, false);
            ELSIF has_table_privilege('pg_statistic', 'DELETE') THEN
                DELETE FROM pg_statistic WHERE starelid = target.table_id AND staattnum = target.attnum;
            END IF;
        END;
    END LOOP;
END $$;
