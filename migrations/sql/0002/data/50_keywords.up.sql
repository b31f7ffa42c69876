-- Rebuilds every ticket's keywords, and queues those whose model input differs from that of revision 0001.
DO $$
DECLARE
    ticket tickets;
    target_ticket_id text;
BEGIN
    PERFORM refresh_boilerplate((SELECT count(*) FROM keywords));
    FOR ticket IN SELECT * FROM tickets LOOP
        PERFORM rebuild_ticket_rows(ticket, NULL);
        target_ticket_id := ticket.id;
        IF ticket.description ~ '^\s*&(?:lt|#60);'  -- escaped HTML was embedded as it is
            OR compute_problem_digest(join_problem(strip_markup(ticket.title), strip_markup(ticket.description)))
                <> (SELECT problem_digest FROM keywords WHERE ticket_id = target_ticket_id) THEN
            PERFORM requeue_ticket(target_ticket_id);
        END IF;
    END LOOP;
    UPDATE collection SET reindex_after = NULL;
    IF EXISTS (SELECT 1 FROM keywords) THEN
        PERFORM refresh_stale_statistics(true);
    END IF;
END $$;
