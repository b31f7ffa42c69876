-- Removes what the migration made. Without CASCADE, so that a user's own view or key stops it.
DROP VIEW ticketsearch.queue;
DROP TRIGGER "Follow ticket" ON ticketsearch.tickets;
DROP POLICY follows_ticket ON ticketsearch.embeddings;
DROP POLICY follows_ticket ON ticketsearch.keywords;
DROP POLICY follows_ticket ON ticketsearch.labels;
DROP POLICY follows_ticket ON ticketsearch.queries;
DO $$
BEGIN
    EXECUTE (
        SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ')
        FROM pg_proc AS p
        WHERE pronamespace = 'ticketsearch'::regnamespace
            AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
    );
END $$;
DROP TYPE ticketsearch.hit;
DROP TABLE ticketsearch.labels, ticketsearch.queries, ticketsearch.keywords, ticketsearch.embeddings, ticketsearch.tickets;
DROP TABLE ticketsearch.models, ticketsearch.term_statistics, ticketsearch.spellings, ticketsearch.collection,
    ticketsearch.ranking, ticketsearch.import_mappings;
