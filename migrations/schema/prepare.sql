-- Checks the server, and sets the search path that functions are pinned to.
DO $$
DECLARE
    extension_schema text;
    version text;
BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE 'this database is encoded in %; ticketsearch needs one created with ENCODING ''UTF8''',
            current_setting('server_encoding');
    END IF;
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector') THEN
        IF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN
            RAISE 'pgvector is not installed on this server; a DBA must install it';
        END IF;
        BEGIN
            EXECUTE format('CREATE EXTENSION vector SCHEMA %s', coalesce(to_regnamespace('public'), 'ticketsearch'));
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE 'a superuser must first run CREATE EXTENSION vector in this database';
        END;
    END IF;
    SELECT extnamespace::regnamespace::text, extversion INTO extension_schema, version
    FROM pg_extension WHERE extname = 'vector';
    IF string_to_array(version, '.')::int[] < '{0,7}' THEN
        RAISE 'pgvector % is too old; a DBA must install 0.7 or later and run ALTER EXTENSION vector UPDATE', version;
    END IF;
    IF NOT has_schema_privilege(extension_schema::regnamespace, 'USAGE') THEN
        RAISE 'a DBA must first run GRANT USAGE ON SCHEMA % TO %', extension_schema, quote_ident(current_user);
    END IF;
    PERFORM set_config('search_path', format('ticketsearch, %s, pg_temp', extension_schema), true);
END $$;
