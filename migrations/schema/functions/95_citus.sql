CREATE FUNCTION is_distributed() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = 'tickets'::regclass);
END $$;
COMMENT ON FUNCTION is_distributed IS 'Whether Citus has distributed the table tickets.';

-- Citus runs the same functions as a single server, with two settings changed. This runs on distribution
-- and in every revision, because replacing a function resets its settings.
CREATE FUNCTION configure_citus() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    signature regprocedure;
BEGIN
    IF NOT is_distributed() THEN
        RETURN;
    END IF;
    -- A multi-shard statement cannot have a generic plan.
    FOR signature IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace AND provolatile <> 'i'
            AND 'plan_cache_mode=force_generic_plan' = ANY (proconfig)
    LOOP
        EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', signature);
    END LOOP;
    -- It reads only the shard that is colocated with the row being checked.
    ALTER FUNCTION is_ticket_visible SET citus.allow_nested_distributed_execution = on;
    ALTER FUNCTION is_query_visible SET citus.allow_nested_distributed_execution = on;
    -- Queries on shards call it through build_embedding_text(). It reads only reference tables.
    ALTER FUNCTION clean_problem SET citus.allow_nested_distributed_execution = on;
END $$;
COMMENT ON FUNCTION configure_citus IS 'Adapts the functions'' settings if the tickets are distributed.';
