-- Repairing the rows of tickets that were written while triggers were disabled.

CREATE FUNCTION list_incomplete_tickets(compare_text boolean) RETURNS TABLE (id text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- Another model can still be in the process of being added.
    active_model_id CONSTANT integer := (SELECT m.id FROM models AS m WHERE m.active);
BEGIN
    RETURN QUERY
    SELECT t.id COLLATE "default" FROM tickets AS t
    LEFT JOIN keywords AS w ON w.ticket_id = t.id
    LEFT JOIN embeddings AS e ON e.ticket_id = t.id AND e.model_id = active_model_id
    WHERE (w.status, w.category, w.created_at) IS DISTINCT FROM (t.status, t.category, t.created_at)
        OR (e.status, e.category, e.created_at) IS DISTINCT FROM (t.status, t.category, t.created_at)
        OR (compare_text AND e.digest <> compute_text_digest(t.title, t.description));
END $$;
COMMENT ON FUNCTION list_incomplete_tickets IS
    'The tickets whose row in keywords or embeddings is missing or outdated. compare_text also hashes every title and description.';

CREATE FUNCTION repair_tickets(ids text[]) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    target_ticket_id text;
    ticket tickets;
    repaired_count integer := 0;
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    FOREACH target_ticket_id IN ARRAY ids LOOP
        SELECT * INTO ticket FROM tickets WHERE id = target_ticket_id FOR SHARE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        PERFORM rebuild_ticket_rows(ticket, NULL);
        repaired_count := repaired_count + 1;
    END LOOP;
    RETURN repaired_count;
END $$;
COMMENT ON FUNCTION repair_tickets IS 'Rebuilds the rows of the tickets in ids that are not locked, and returns their number.';

CREATE FUNCTION delete_orphaned_rows() RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    orphaned_ids text[];
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    IF row_security_active('tickets') THEN  -- a policy that is forced on the owner hides tickets that exist
        RETURN 0;
    END IF;
    orphaned_ids := ARRAY(SELECT w.ticket_id FROM keywords AS w LEFT JOIN tickets AS t ON t.id = w.ticket_id WHERE t.id IS NULL);
    IF orphaned_ids <> '{}' THEN
        PERFORM delete_queries_from(orphaned_ids);
        PERFORM delete_referencing_rows(orphaned_ids);
    END IF;
    RETURN cardinality(orphaned_ids);
END $$;
COMMENT ON FUNCTION delete_orphaned_rows IS 'Deletes the rows of tickets that no longer exist, and returns the number of those tickets.';
