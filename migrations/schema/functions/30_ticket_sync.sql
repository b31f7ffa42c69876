-- Maintaining keywords and embeddings for every write to tickets.

CREATE FUNCTION enqueue_ticket(
    target_ticket_id text, target_model_id integer, new_status text, new_category text, new_created_at timestamptz, new_digest bytea
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ticketsearch.embeddings AS e (ticket_id, model_id, status, category, created_at, digest, queued_at, due_at)
    VALUES (target_ticket_id, target_model_id, new_status, new_category, new_created_at, new_digest, now(), now())
    ON CONFLICT (ticket_id, model_id) DO UPDATE SET
        status = excluded.status,
        category = excluded.category,
        created_at = excluded.created_at,
        digest = excluded.digest,
        embedding = CASE WHEN e.digest = excluded.digest THEN e.embedding END,
        is_supplied = CASE WHEN e.digest = excluded.digest THEN e.is_supplied END,
        queued_at = CASE WHEN e.digest = excluded.digest THEN e.queued_at ELSE excluded.queued_at END,
        due_at = CASE WHEN e.digest = excluded.digest THEN e.due_at ELSE excluded.due_at END,
        attempts = CASE WHEN e.digest = excluded.digest THEN e.attempts END,
        error = CASE WHEN e.digest = excluded.digest THEN e.error END
    WHERE (e.status, e.category, e.created_at, e.digest)
        IS DISTINCT FROM (excluded.status, excluded.category, excluded.created_at, excluded.digest);
END $$;
COMMENT ON FUNCTION enqueue_ticket IS 'Upserts a ticket''s embeddings row for one model, and queues it if the digest is new.';

CREATE FUNCTION requeue_ticket(target_ticket_id text) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    model_ids CONSTANT integer[] := ARRAY(SELECT id FROM models WHERE NOT starts_with(name, 'external:'));
    queue_time CONSTANT timestamptz := now();
BEGIN
    UPDATE embeddings SET queued_at = queue_time, due_at = queue_time, attempts = NULL, error = NULL
    WHERE ticket_id = target_ticket_id AND model_id = ANY (model_ids) AND is_supplied IS NOT TRUE
        AND (embedding IS NOT NULL OR attempts > 0);
END $$;
COMMENT ON FUNCTION requeue_ticket IS 'Queues a ticket whose model input has changed. It keeps its vectors meanwhile, and those from a caller for good.';

CREATE FUNCTION delete_queries_from(ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    query_ids text[] := ARRAY(SELECT id FROM queries WHERE ticket_id = ANY (ids));
BEGIN
    IF pg_trigger_depth() = 0 THEN
        PERFORM delete_labels_of(ids);
    ELSIF query_ids <> '{}' THEN
        DELETE FROM labels WHERE query_id = ANY (query_ids);  -- on Citus there is no foreign key to cascade
        DELETE FROM queries WHERE id = ANY (query_ids);
    END IF;
END $$;
COMMENT ON FUNCTION delete_queries_from IS 'Deletes the queries whose ticket_id is in ids, with their labels. '
    'Called directly, as Citus requires before these tickets are deleted, it runs delete_labels_of(ids).';

CREATE FUNCTION delete_referencing_rows(ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('DELETE FROM %s WHERE %I = ANY ($1)', conrelid::regclass, attname)
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
        WHERE confrelid = 'tickets'::regclass AND confdeltype = 'c' AND connamespace = 'ticketsearch'::regnamespace
    LOOP
        EXECUTE statement USING ids;
    END LOOP;
END $$;
COMMENT ON FUNCTION delete_referencing_rows IS 'Does the work of ON DELETE CASCADE for tickets that were deleted without it.';

CREATE FUNCTION is_schema_replicated() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    RETURN current_setting('session_replication_role') = 'replica'
        AND EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'keywords'::regclass);
END $$;
COMMENT ON FUNCTION is_schema_replicated IS 'Whether this session applies a subscription that also delivers the derived tables.';

-- Fields are copied to variables, which Citus can send to a shard as parameters.
CREATE FUNCTION rebuild_ticket_rows(ticket tickets, previous tickets) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    target_ticket_id CONSTANT text := ticket.id;
    new_status CONSTANT text := ticket.status;
    new_category CONSTANT text := ticket.category;
    new_created_at CONSTANT timestamptz := ticket.created_at;
    new_digest CONSTANT bytea := compute_text_digest(ticket.title, ticket.description);
    new_terms integer[];
    new_weights keywords.weights%TYPE;
    new_is_hungarian boolean;
    new_fix_stems integer[];
    new_fix_reference text;
    new_problem_digest bytea;
    previous_problem_digest bytea;
    target_model_id integer;
BEGIN
    IF (ticket.id, ticket.title, ticket.description, ticket.resolution, ticket.category)
        IS DISTINCT FROM (previous.id, previous.title, previous.description, previous.resolution, previous.category)
        OR (ticket.attributes <> previous.attributes
            AND extract_comment_text(ticket.attributes) IS DISTINCT FROM extract_comment_text(previous.attributes)) THEN
        SELECT * INTO new_terms, new_weights, new_is_hungarian, new_problem_digest FROM compute_keyword_row(ticket);
        new_fix_stems := compute_fix_stems(ticket.resolution);
        new_fix_reference := find_ticket_reference(ticket.resolution);
        previous_problem_digest := (SELECT problem_digest FROM keywords WHERE ticket_id = target_ticket_id);
        INSERT INTO keywords (ticket_id, status, category, created_at, weights, terms, is_hungarian, problem_digest, fix_stems, fix_reference)
        VALUES (
            target_ticket_id, new_status, new_category, new_created_at, new_weights, new_terms, new_is_hungarian,
            new_problem_digest, new_fix_stems, new_fix_reference
        )
        ON CONFLICT (ticket_id) DO UPDATE SET
            status = excluded.status, category = excluded.category, created_at = excluded.created_at,
            weights = excluded.weights, terms = excluded.terms, is_hungarian = excluded.is_hungarian,
            problem_digest = excluded.problem_digest, fix_stems = excluded.fix_stems, fix_reference = excluded.fix_reference;
    ELSIF (new_status, new_created_at) IS DISTINCT FROM (previous.status, previous.created_at) THEN
        UPDATE keywords SET status = new_status, created_at = new_created_at WHERE ticket_id = target_ticket_id;
    END IF;
    FOR target_model_id IN SELECT id FROM models ORDER BY id LOOP
        PERFORM enqueue_ticket(target_ticket_id, target_model_id, new_status, new_category, new_created_at, new_digest);
    END LOOP;
    IF new_problem_digest <> previous_problem_digest THEN
        PERFORM requeue_ticket(target_ticket_id);
    END IF;
END $$;
COMMENT ON FUNCTION rebuild_ticket_rows IS
    'Writes what differs from previous to a ticket''s rows in keywords and embeddings; everything if previous is null.';

-- SECURITY DEFINER, so that writing tickets needs privileges on that table alone. enable_seqscan is off because
-- a plan cached while the tables were small would scan them throughout a long import.
CREATE FUNCTION sync_ticket_rows() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- On Citus, NEW and OLD have the row type of a shard.
    ticket tickets;
    previous tickets;
    is_replica CONSTANT boolean := current_setting('session_replication_role') = 'replica';
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF is_replica AND is_schema_replicated() THEN
        RETURN NULL;
    END IF;
    ticket := NEW;
    previous := OLD;
    IF TG_OP = 'DELETE' THEN
        PERFORM delete_queries_from(ARRAY[previous.id]);
        IF is_replica THEN  -- foreign keys do not cascade
            PERFORM delete_referencing_rows(ARRAY[previous.id]);
        END IF;
        RETURN NULL;
    END IF;
    IF ticket.id <> previous.id THEN  -- Citus does not support ON UPDATE CASCADE
        UPDATE keywords SET ticket_id = ticket.id WHERE ticket_id = previous.id;
        UPDATE embeddings SET ticket_id = ticket.id WHERE ticket_id = previous.id;
        UPDATE labels SET ticket_id = ticket.id WHERE ticket_id = previous.id;
        UPDATE queries SET ticket_id = ticket.id WHERE ticket_id = previous.id;
    END IF;
    PERFORM rebuild_ticket_rows(ticket, previous);
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION sync_ticket_rows FROM PUBLIC;
COMMENT ON FUNCTION sync_ticket_rows IS 'The trigger function that maintains a ticket''s rows in the other tables.';

-- Triggers fire in name order. This name sorts before the foreign keys' "RI_..." triggers, so that a
-- changed id is propagated before they check it.
CREATE TRIGGER "Maintain ticket rows" AFTER INSERT OR UPDATE OR DELETE ON tickets
FOR EACH ROW EXECUTE FUNCTION sync_ticket_rows();
