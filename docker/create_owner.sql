-- Run by a superuser, with psql. Creates the unprivileged role that the services connect as, or updates its
-- password, and gives it the schema ticketsearch with any objects that are already in it.
\set ON_ERROR_STOP on
\set owner tickets_owner
\getenv password OWNER_PASSWORD

BEGIN;
SET LOCAL client_min_messages = warning;
SET LOCAL search_path = pg_catalog;
SELECT format('CREATE ROLE %I', :'owner') WHERE to_regrole(:'owner') IS NULL \gexec
ALTER ROLE :"owner" LOGIN PASSWORD :'password';
CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
CREATE SCHEMA IF NOT EXISTS ticketsearch;
ALTER SCHEMA ticketsearch OWNER TO :"owner";

SELECT format('ALTER %s %s OWNER TO %I', CASE relkind WHEN 'c' THEN 'TYPE' ELSE 'TABLE' END, oid::regclass, :'owner')
FROM pg_class WHERE relnamespace = 'ticketsearch'::regnamespace AND relkind IN ('r', 'v', 'c') AND relowner <> :'owner'::regrole
UNION ALL
SELECT format('ALTER FUNCTION %s OWNER TO %I', oid::regprocedure, :'owner')
FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace AND proowner <> :'owner'::regrole \gexec
COMMIT;
