-- SQL function bodies were just bound with pgvector's schema on the search path, where another role
-- could have overloaded a function that they call. The owner would then run that role's code.
DO $$
DECLARE
    migration_search_path CONSTANT text := pg_catalog.current_setting('search_path');
    overloads text;
BEGIN
    SET LOCAL search_path = pg_catalog;
    SELECT string_agg(DISTINCT callee.identity, ', ') INTO overloads
    FROM pg_proc AS p JOIN pg_depend AS d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid,
        pg_identify_object(d.refclassid, d.refobjid, 0) AS callee
    WHERE p.pronamespace = 'ticketsearch'::regnamespace AND callee.type IN ('function', 'aggregate', 'operator')
        AND callee.schema NOT IN ('ticketsearch', 'pg_catalog')
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = d.refclassid AND objid = d.refobjid AND deptype = 'e');
    IF overloads IS NOT NULL THEN
        RAISE '% would replace built-in functions in ticketsearch; rename or move them during the upgrade', overloads;
    END IF;
    PERFORM set_config('search_path', migration_search_path, true);
END $$;
