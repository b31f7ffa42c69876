-- Adding, switching and dropping models. Long jobs run one page a transaction and wait for no writer: a page
-- returns its last ticket id, or null after the last page, and the number of locked rows that it skipped.

CREATE FUNCTION register_initial_model(model_name text, model_dimensions integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    UPDATE models SET dimensions = model_dimensions WHERE name = model_name AND dimensions IS NULL;
    IF EXISTS (SELECT 1 FROM models WHERE name = model_name) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.model'));
    IF NOT EXISTS (SELECT 1 FROM embeddings WHERE embedding IS NOT NULL) THEN
        DELETE FROM query_embeddings WHERE model_id = 1;
        UPDATE models SET name = model_name, dimensions = model_dimensions, revision = NULL, endpoint = NULL, probe = NULL,
            lsh_center = NULL, is_lsh_ready = false
        WHERE id = 1;
    END IF;
END $$;
COMMENT ON FUNCTION register_initial_model IS 'Sets a model''s unknown dimensions, or replaces the model of a database without vectors.';

CREATE FUNCTION enqueue_page(target_model_id integer, after_id text, OUT last_id text, OUT skipped_count integer)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    page_size CONSTANT integer := 500;
    locked_ticket record;
    ticket record;
BEGIN
    skipped_count := 0;
    FOR ticket IN
        SELECT t.id, (e.status, e.category, e.created_at, e.digest)
            IS NOT DISTINCT FROM (t.status, t.category, t.created_at, compute_text_digest(t.title, t.description)) AS is_current
        FROM tickets AS t
        LEFT JOIN (SELECT * FROM embeddings WHERE model_id = target_model_id AND ticket_id > after_id) AS e ON e.ticket_id = t.id
        WHERE t.id > after_id ORDER BY t.id LIMIT page_size
    LOOP
        last_id := ticket.id;
        CONTINUE WHEN ticket.is_current;
        SELECT status, category, created_at, compute_text_digest(title, description) AS digest INTO locked_ticket
        FROM tickets WHERE id = last_id FOR SHARE SKIP LOCKED;
        IF FOUND THEN
            PERFORM enqueue_ticket(
                last_id, target_model_id, locked_ticket.status, locked_ticket.category, locked_ticket.created_at, locked_ticket.digest
            );
        ELSE
            skipped_count := skipped_count + 1;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION enqueue_page IS 'Queues, for one model, the tickets after after_id whose embeddings row is missing or outdated.';

CREATE FUNCTION delete_embedding_page(target_model_id integer, after_id text, OUT last_id text, OUT skipped_count integer)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    page_size CONSTANT integer := 500;
    target_ticket_id text;
BEGIN
    skipped_count := 0;
    IF EXISTS (SELECT 1 FROM models WHERE id = target_model_id) THEN
        RAISE 'Model % is still registered', target_model_id USING ERRCODE = 'TS002';
    ELSIF after_id = '' THEN
        DELETE FROM query_embeddings WHERE model_id = target_model_id;
    END IF;
    FOR target_ticket_id IN
        SELECT ticket_id FROM embeddings WHERE model_id = target_model_id AND ticket_id > after_id ORDER BY ticket_id LIMIT page_size
    LOOP
        last_id := target_ticket_id;
        PERFORM FROM embeddings WHERE ticket_id = target_ticket_id AND model_id = target_model_id FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            DELETE FROM embeddings WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
        ELSE
            skipped_count := skipped_count + 1;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION delete_embedding_page IS 'Deletes a dropped model''s embeddings rows for the tickets after after_id.';

CREATE FUNCTION activate_model(target_model_id integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- refresh_statistics takes this lock before it writes to models.
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.statistics'));
    PERFORM calibrate_model(target_model_id);
    UPDATE models SET active = false WHERE active;
    UPDATE models SET active = true WHERE id = target_model_id;
    IF NOT FOUND THEN
        RAISE 'Model % was dropped', target_model_id USING ERRCODE = 'TS002';
    END IF;
END $$;
COMMENT ON FUNCTION activate_model IS 'Calibrates a model and makes it the active one.';

CREATE FUNCTION check_model_coverage(old_model_id integer, new_model_id integer, queued_before timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    missing_count CONSTANT bigint := (
        SELECT count(*) FROM embeddings AS source
        LEFT JOIN embeddings AS target ON target.ticket_id = source.ticket_id AND target.model_id = new_model_id
        WHERE source.model_id = old_model_id AND source.embedding IS NOT NULL AND target.embedding IS NULL
            AND (target.ticket_id IS NULL OR target.error IS NOT NULL OR target.queued_at < queued_before)
    );
BEGIN
    IF missing_count > 0 THEN
        RAISE '% tickets have no vector from %. See `ticketsearch db status`, or switch anyway with --force',
            missing_count, (SELECT name FROM models WHERE id = new_model_id) USING ERRCODE = 'TS002';
    END IF;
END $$;
COMMENT ON FUNCTION check_model_coverage IS
    'Raises SQLSTATE TS002 if a ticket has a vector from the old model and none from the new, unless it was queued after queued_before.';
