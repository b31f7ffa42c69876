-- A SECURITY DEFINER function, and every function that it calls, keeps pgvector's schema off its search path:
-- that is usually public, where other roles could overload a built-in function. It checks its caller
-- itself, because pg_restore --no-privileges undoes REVOKE.

CREATE FUNCTION check_privilege(table_name text, privilege text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), table_name, privilege) THEN
        RAISE 'permission denied: this needs % on %', privilege, table_name USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;
COMMENT ON FUNCTION check_privilege IS 'Raises unless the caller of a SECURITY DEFINER function has privilege on table_name.';

CREATE FUNCTION check_trigger_table(table_schema name) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF table_schema <> 'ticketsearch' THEN
        RAISE 'permission denied: this trigger function is only for tables in the schema ticketsearch'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;
COMMENT ON FUNCTION check_trigger_table IS 'Raises if a SECURITY DEFINER trigger function is attached to a table of another schema.';
