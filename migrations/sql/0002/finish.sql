-- New objects belong to the owner of tickets, also when a superuser runs the migration, because
-- SECURITY DEFINER functions run as their owner. Roles that can search may read the new tables.
DO $$
DECLARE
    schema_owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'tickets'::regclass);
    statement text;
BEGIN
    FOR statement IN
        WITH new_tables AS (
            SELECT oid::regclass AS name, relowner FROM pg_class
            WHERE relnamespace = 'ticketsearch'::regnamespace AND relkind IN ('r', 'v')
                AND oid <> ALL (current_setting('ticketsearch.existing_tables')::oid[])
        )
        SELECT format('ALTER TABLE %s OWNER TO %s', name, schema_owner) FROM new_tables WHERE relowner <> schema_owner
        UNION ALL
        SELECT format('GRANT SELECT ON %s TO %s', name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM new_tables, aclexplode((SELECT relacl FROM pg_class WHERE oid = 'keywords'::regclass))
        WHERE privilege_type = 'SELECT' AND grantee <> schema_owner
        UNION ALL
        SELECT format('ALTER FUNCTION %s OWNER TO %s', oid::regprocedure, schema_owner) FROM pg_proc AS p
        WHERE pronamespace = 'ticketsearch'::regnamespace AND proowner <> schema_owner
            AND age(xmin) <= 0  -- created in this transaction
            AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
        UNION ALL
        SELECT format('ALTER TYPE %s OWNER TO %s', reltype::regtype, schema_owner) FROM pg_class
        WHERE relnamespace = 'ticketsearch'::regnamespace AND relkind = 'c' AND relowner <> schema_owner
            AND oid <> ALL (current_setting('ticketsearch.existing_tables')::oid[])
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- PostgreSQL 18 names a NOT NULL constraint after its column, and keeps that name when the column is renamed.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', t.oid::regclass, c.conname, expected_name)
        FROM pg_constraint AS c
        JOIN pg_class AS t ON t.oid = c.conrelid
        JOIN pg_attribute AS a ON a.attrelid = t.oid AND a.attnum = c.conkey[1],
        concat(t.relname, '_', a.attname, '_not_null') AS expected_name
        WHERE c.connamespace = 'ticketsearch'::regnamespace AND c.contype = 'n' AND c.conname <> expected_name
            AND t.relowner = (SELECT relowner FROM pg_class WHERE oid = 'tickets'::regclass)
    LOOP
        EXECUTE statement;
    END LOOP;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- Citus cannot rename constraints
END $$;
