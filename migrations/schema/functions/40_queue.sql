-- Workers lease rows of embeddings and hold no lock while they run the model. Rows are locked one at a time
-- with SKIP LOCKED, which never blocks and which Citus supports.

-- An attempt is counted when it starts, and from the third on a ticket is claimed alone. A ticket that
-- crashes its worker is thus set aside in the end, and no other ticket is.
CREATE FUNCTION claim_queue_items(target_model_id integer, batch_size integer, lease interval, max_attempts integer)
RETURNS TABLE (ticket_id text, digest bytea, attempt integer, content text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    max_skipped_rows CONSTANT integer := 2000;
    claim_time CONSTANT timestamptz := clock_timestamp();
    lease_expiry CONSTANT timestamptz := claim_time + lease;
    target_ticket_id text;
    attempt_count integer;
    claimed_ids text[] := '{}';
BEGIN
    FOR target_ticket_id IN
        SELECT e.ticket_id FROM embeddings AS e
        WHERE e.model_id = target_model_id AND e.queued_at IS NOT NULL AND e.due_at <= claim_time
        ORDER BY e.status = 'solved' DESC, e.created_at DESC NULLS LAST LIMIT batch_size + max_skipped_rows
    LOOP
        SELECT coalesce(e.attempts, 0) INTO attempt_count FROM embeddings AS e
        WHERE e.ticket_id = target_ticket_id AND e.model_id = target_model_id AND e.queued_at IS NOT NULL AND e.due_at <= claim_time
        FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        IF attempt_count >= max_attempts THEN
            UPDATE embeddings AS e SET due_at = NULL, error = coalesce(e.error, 'The worker died on every attempt.')
            WHERE e.ticket_id = target_ticket_id AND e.model_id = target_model_id;
            CONTINUE;
        END IF;
        EXIT WHEN attempt_count > 1 AND claimed_ids <> '{}';
        UPDATE embeddings AS e SET due_at = lease_expiry, attempts = attempt_count + 1
        WHERE e.ticket_id = target_ticket_id AND e.model_id = target_model_id;
        claimed_ids := claimed_ids || target_ticket_id;
        EXIT WHEN attempt_count > 1 OR cardinality(claimed_ids) = batch_size;
    END LOOP;
    IF claimed_ids <> '{}' THEN
        RETURN QUERY
        SELECT t.id COLLATE "default", compute_text_digest(t.title, t.description), e.attempts::int,
            build_embedding_text(t.title, t.description)
        FROM tickets AS t JOIN embeddings AS e ON e.ticket_id = t.id
        WHERE t.id = ANY (claimed_ids) AND e.ticket_id = ANY (claimed_ids) AND e.model_id = target_model_id;
    END IF;
END $$;
COMMENT ON FUNCTION claim_queue_items IS 'Leases up to batch_size queued tickets, solved and newest first, and returns the text to embed for each.';

CREATE FUNCTION release_queue_item(
    target_model_id integer, target_ticket_id text, expected_digest bytea, retry_delay interval, error_message text
) RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    retry_time CONSTANT timestamptz := clock_timestamp() + retry_delay;
BEGIN
    PERFORM FROM embeddings
    WHERE ticket_id = target_ticket_id AND model_id = target_model_id AND digest = expected_digest AND queued_at IS NOT NULL
    FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE embeddings
        SET due_at = retry_time, error = coalesce(error_message, error), attempts = attempts - (error_message IS NULL)::int
        WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
    END IF;
END $$;
COMMENT ON FUNCTION release_queue_item IS
    'Ends a lease without a vector. A null retry_delay sets the ticket aside; a null error_message does not count the attempt.';
