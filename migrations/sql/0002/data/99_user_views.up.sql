-- Restores the views that prepare.up.sql replaced.
DO $$
DECLARE
    definition text;
BEGIN
    FOREACH definition IN ARRAY current_setting('ticketsearch.user_views')::text[] LOOP
        EXECUTE definition;
    END LOOP;
END $$;
