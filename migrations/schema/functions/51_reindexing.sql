-- Applying changed boilerplate to the stored tickets, a page at a time and without waiting for any writer.

CREATE FUNCTION compute_boilerplate_checksum() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT bit_xor(hash # hashtextextended(kind, hash)) FROM boilerplate), 0)
        # coalesce((SELECT bit_xor(hashtextextended(pattern, 0)) FROM boilerplate_patterns), 0);
END $$;
COMMENT ON FUNCTION compute_boilerplate_checksum IS 'A hash of the learned boilerplate and the DBA''s patterns; 0 if there are none.';

CREATE FUNCTION schedule_reindex() RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    current_checksum CONSTANT bigint := compute_boilerplate_checksum();
BEGIN
    IF current_checksum <> (SELECT boilerplate_checksum FROM collection) AND pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
        UPDATE collection SET boilerplate_checksum = current_checksum, reindex_after = '';
    END IF;
END $$;
REVOKE EXECUTE ON FUNCTION schedule_reindex FROM PUBLIC;
COMMENT ON FUNCTION schedule_reindex IS 'Restarts the reindexing if the learned boilerplate or the DBA''s patterns have changed.';

CREATE FUNCTION reindex_next_page() RETURNS boolean
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    page_size CONSTANT integer := 200;
    last_id text;
    stored record;
    ticket tickets;
BEGIN
    PERFORM schedule_reindex();
    IF (SELECT reindex_after FROM collection) IS NULL OR NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
        RETURN false;
    END IF;
    last_id := (SELECT reindex_after FROM collection);
    FOR stored IN
        SELECT t.id, t.title, t.description, t.resolution, w.problem_digest, w.fix_stems
        FROM tickets AS t JOIN keywords AS w ON w.ticket_id = t.id
        WHERE t.id > last_id AND w.ticket_id > last_id ORDER BY t.id LIMIT page_size
    LOOP
        IF (stored.problem_digest, stored.fix_stems) IS DISTINCT FROM (
            compute_problem_digest(build_embedding_text(stored.title, stored.description)), compute_fix_stems(stored.resolution)
        ) THEN
            ticket.id := stored.id;
            SELECT * INTO ticket FROM tickets WHERE id = ticket.id FOR SHARE SKIP LOCKED;
            IF NOT FOUND THEN  -- a later call continues here
                UPDATE collection SET reindex_after = last_id;
                RETURN false;
            END IF;
            PERFORM rebuild_ticket_rows(ticket, NULL);
        END IF;
        last_id := stored.id;
    END LOOP;
    IF FOUND THEN
        UPDATE collection SET reindex_after = last_id;
        RETURN true;
    END IF;
    UPDATE collection SET reindex_after = NULL;
    PERFORM refresh_term_statistics((SELECT ticket_count FROM collection));
    RETURN false;
END $$;
REVOKE EXECUTE ON FUNCTION reindex_next_page FROM PUBLIC;
COMMENT ON FUNCTION reindex_next_page IS 'The body of reindex_page(), for callers that run as the owner.';

CREATE FUNCTION reindex_page() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    RETURN reindex_next_page();
END $$;
COMMENT ON FUNCTION reindex_page IS
    'Updates the keywords of the next tickets that changed boilerplate affects, and queues them. Returns whether to call it again.';
