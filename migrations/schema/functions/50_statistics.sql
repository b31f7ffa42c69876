-- Collection statistics. They may be stale, and no writer waits for a refresh.

CREATE FUNCTION refresh_term_statistics(collection_size bigint) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_sample_size CONSTANT integer := 100000;
    sampling_interval CONSTANT integer := collection_size / max_sample_size + 1;
BEGIN
    DELETE FROM term_statistics;
    INSERT INTO term_statistics
    SELECT abs(term), count(*) * sampling_interval, count(*) FILTER (WHERE term > 0) * sampling_interval
    FROM (SELECT unnest(terms) FROM keywords WHERE hashtext(ticket_id) % sampling_interval = 0) AS t (term)
    GROUP BY 1 HAVING count(*) > 1 ORDER BY 1;
END $$;
REVOKE EXECUTE ON FUNCTION refresh_term_statistics FROM PUBLIC;
COMMENT ON FUNCTION refresh_term_statistics IS 'Rebuilds the table term_statistics from a sample of the tickets.';

CREATE FUNCTION count_pending_ticket_changes() RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    table_oid CONSTANT oid := 'ticketsearch.tickets'::regclass;
BEGIN
    RETURN pg_stat_get_xact_tuples_inserted(table_oid) + pg_stat_get_xact_tuples_updated(table_oid)
        + pg_stat_get_xact_tuples_deleted(table_oid);
END $$;
COMMENT ON FUNCTION count_pending_ticket_changes IS 'The rows of tickets that this session has written and not yet reported to pg_stat.';

-- Unlike a counter in a table, this involves no lock and no snapshot.
CREATE FUNCTION count_ticket_changes() RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    table_oid CONSTANT oid := 'ticketsearch.tickets'::regclass;
BEGIN
    RETURN pg_stat_get_tuples_inserted(table_oid) + pg_stat_get_tuples_updated(table_oid)
        + pg_stat_get_tuples_deleted(table_oid) + ticketsearch.count_pending_ticket_changes();
END $$;
COMMENT ON FUNCTION count_ticket_changes IS 'The rows written to tickets, by PostgreSQL''s counters. A crash resets it; on Citus it is 0.';

CREATE FUNCTION refresh_stale_statistics(force boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    spelling_sample_size CONSTANT integer := 20000;
    current_change_count CONSTANT bigint := count_ticket_changes();
    collection_size CONSTANT bigint := (SELECT count(*) FROM keywords);
    -- Learning boilerplate takes seconds, so a growing collection of this size or more repeats it only when it has doubled.
    min_deferring_size CONSTANT integer := 500;
    previous record;
    changed_count bigint;
    is_required boolean;
    is_stale boolean;
    is_learning_due boolean;
BEGIN
    SELECT * INTO previous FROM collection;
    changed_count := greatest(abs(collection_size - previous.ticket_count), abs(current_change_count - previous.change_count));
    is_required := force OR coalesce(previous.counted_at < now() - interval '1 day', false);
    is_stale := is_required OR changed_count > previous.ticket_count / 10;
    is_learning_due := is_required OR collection_size < greatest(previous.ticket_count, min_deferring_size)
        OR previous.unlearned_count + changed_count >= collection_size / 2;
    IF is_stale THEN
        IF NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
            RETURN false;
        END IF;
        IF is_learning_due THEN
            PERFORM refresh_boilerplate(collection_size);
        END IF;
        PERFORM refresh_term_statistics(collection_size);
        PERFORM refresh_spellings((collection_size / spelling_sample_size + 1)::int);
        UPDATE collection SET ticket_count = collection_size, counted_at = now(), change_count = current_change_count,
            unlearned_count = CASE WHEN is_learning_due THEN 0 ELSE unlearned_count + changed_count END;
        PERFORM pg_stat_force_next_flush();  -- so that other sessions count the same changes
    END IF;
    PERFORM calibrate_stale_models(is_stale);
    -- Every keyword search scans the whole pending list.
    PERFORM gin_clean_pending_list('keywords_terms');
    RETURN is_stale;
EXCEPTION WHEN lock_not_available OR serialization_failure OR unique_violation THEN
    RETURN false;  -- a concurrent transaction is refreshing them
END $$;
COMMENT ON FUNCTION refresh_stale_statistics IS 'The body of refresh_statistics(), for callers that run as the owner.';

-- SECURITY DEFINER, so that it counts the tickets that row-level security hides from the caller.
CREATE FUNCTION refresh_statistics(force boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    RETURN refresh_stale_statistics(force);
END $$;
COMMENT ON FUNCTION refresh_statistics IS
    'Refreshes the statistics if a tenth of the tickets changed or a day has passed. Returns whether it did.';
