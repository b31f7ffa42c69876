-- This runs on distribution and in every revision, because creating a trigger resets its mode.
CREATE FUNCTION configure_triggers() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s %s TRIGGER %I', tgrelid::regclass, CASE
            WHEN NOT is_distributed() THEN 'ENABLE ALWAYS'  -- also for rows that arrive by logical replication
            WHEN tgfoid = 'refresh_statistics_at_commit'::regproc THEN 'DISABLE'  -- a shard cannot reach the statistics
            ELSE 'ENABLE'  -- not for the rows of a shard that is being moved
        END, tgname)
        FROM pg_trigger
        WHERE tgfoid = ANY ('{sync_ticket_rows, sync_lsh_hash, refresh_statistics_at_commit, delete_orphaned_queries}'::regproc[])
            AND tgrelid = ANY ('{tickets, embeddings, labels}'::regclass[])
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
COMMENT ON FUNCTION configure_triggers IS 'Sets the mode of the triggers that maintain derived rows.';

SELECT configure_triggers();
