-- Refreshing the statistics at COMMIT, for writers that never call refresh_statistics(). A deferred trigger
-- sees the whole transaction, holds its locks briefly, and is exempt from statement_timeout.
-- ticketsearch.defer_statistics = on suppresses it; the first row sets that, so that it fires once.

-- A refresh can make a concurrent serializable transaction retry.
CREATE FUNCTION get_min_refresh_interval() RETURNS integer
LANGUAGE sql STABLE
RETURN CASE current_setting('transaction_isolation') WHEN 'serializable' THEN 10 ELSE 1 END;
COMMENT ON FUNCTION get_min_refresh_interval IS 'The fewest written rows that trigger a refresh.';

CREATE FUNCTION is_refresh_due() RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- Twice the threshold of refresh_statistics(), so that a running worker does it first.
    max_changed_fraction CONSTANT numeric := 0.2;
BEGIN
    RETURN (
        SELECT abs(count_ticket_changes() - change_count) >= greatest(ticket_count * max_changed_fraction, get_min_refresh_interval())
        FROM collection
    );
END $$;
COMMENT ON FUNCTION is_refresh_due IS 'Whether a fifth of the tickets have been written since the statistics were refreshed.';

CREATE FUNCTION is_calibration_check_due(model_id integer, ticket_id text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- The check counts the vectors, so only one in this many triggers it.
    min_interval CONSTANT integer := get_min_refresh_interval();
BEGIN
    RETURN (
        SELECT sample_size < get_max_counted_vectors() AND hashtext(ticket_id) % greatest(sample_size / 50, min_interval) = 0
        FROM models WHERE id = model_id
    );
END $$;
COMMENT ON FUNCTION is_calibration_check_due IS 'Whether storing a ticket''s vector is to trigger calibrate_stale_models().';

CREATE FUNCTION refresh_statistics_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    -- A concurrent refresh cannot see this transaction, so after a bulk write its end is worth waiting for.
    min_bulk_rows CONSTANT integer := 100;
    -- A larger collection is left to the worker.
    max_reindexed_tickets CONSTANT integer := 2000;
    deadline CONSTANT timestamptz := clock_timestamp() + interval '3 seconds';
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF is_schema_replicated() THEN
        RETURN NULL;
    END IF;
    IF TG_OP = 'TRUNCATE' OR is_refresh_due() THEN
        WHILE NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) LOOP
            IF count_pending_ticket_changes() < min_bulk_rows OR clock_timestamp() > deadline THEN
                RETURN NULL;
            END IF;
            PERFORM pg_sleep(0.05);
        END LOOP;
        PERFORM refresh_stale_statistics(TG_OP = 'TRUNCATE');
    ELSE
        PERFORM calibrate_stale_models(false);
    END IF;
    -- The rows that this locks are released at once, so it cannot cause a deadlock.
    IF (SELECT ticket_count FROM collection) <= max_reindexed_tickets THEN
        WHILE reindex_next_page() LOOP
        END LOOP;
    END IF;
    IF TG_LEVEL = 'ROW' THEN  -- after SET CONSTRAINTS IMMEDIATE, the transaction can write again
        PERFORM set_config('ticketsearch.defer_statistics', '', true);
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR serialization_failure OR deadlock_detected THEN
    RETURN NULL;  -- a concurrent transaction is calibrating
END $$;
COMMENT ON FUNCTION refresh_statistics_at_commit IS 'The trigger function that refreshes stale statistics and calibrations.';

CREATE CONSTRAINT TRIGGER "Refresh statistics" AFTER INSERT OR UPDATE OR DELETE ON tickets
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
WHEN (
    current_setting('ticketsearch.defer_statistics', true) IS DISTINCT FROM 'on' AND is_refresh_due()
    AND set_config('ticketsearch.defer_statistics', 'on', true) IS NOT NULL
) EXECUTE FUNCTION refresh_statistics_at_commit();

CREATE CONSTRAINT TRIGGER "Refresh calibration" AFTER UPDATE OF embedding ON embeddings
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
WHEN (
    current_setting('ticketsearch.defer_statistics', true) IS DISTINCT FROM 'on' AND is_calibration_check_due(NEW.model_id, NEW.ticket_id)
    AND set_config('ticketsearch.defer_statistics', 'on', true) IS NOT NULL
) EXECUTE FUNCTION refresh_statistics_at_commit();

CREATE TRIGGER "Reset statistics" AFTER TRUNCATE ON tickets
FOR EACH STATEMENT EXECUTE FUNCTION refresh_statistics_at_commit();
