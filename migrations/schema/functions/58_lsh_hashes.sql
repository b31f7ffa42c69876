-- Building and maintaining the optional LSH index. Writers maintain a model's hashes while it has an lsh_center,
-- and searches use them while is_lsh_ready is set.

-- A model's vectors share a large common component, which would fix many of the sign bits.
CREATE FUNCTION compute_lsh_hash(embedding vector, center vector) RETURNS bit varying
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN binary_quantize(embedding - center);
COMMENT ON FUNCTION compute_lsh_hash IS 'The sign bits of embedding - center, or null if either is null.';

CREATE FUNCTION store_lsh_hash(
    target_ticket_id text, target_model_id integer, new_hash bit varying, new_status text, new_category text, new_created_at timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF new_hash IS NULL THEN
        DELETE FROM ticketsearch.lsh_hashes WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
        RETURN;
    END IF;
    INSERT INTO ticketsearch.lsh_hashes (model_id, hash, ticket_id, status, category, created_at)
    VALUES (target_model_id, new_hash, target_ticket_id, new_status, new_category, new_created_at)
    ON CONFLICT (ticket_id, model_id) DO UPDATE SET
        hash = excluded.hash, status = excluded.status, category = excluded.category, created_at = excluded.created_at;
END $$;
COMMENT ON FUNCTION store_lsh_hash IS 'Upserts a row of lsh_hashes, or deletes it if new_hash is null.';

-- The settings are those of sync_ticket_rows(), for the same reasons.
CREATE FUNCTION sync_lsh_hash() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    target_model_id integer;
    center models.lsh_center%TYPE;
BEGIN
    PERFORM check_trigger_table(TG_TABLE_SCHEMA);
    IF current_setting('session_replication_role') = 'replica' AND is_schema_replicated() THEN
        RETURN NULL;
    END IF;
    IF TG_OP <> 'INSERT' AND (OLD.ticket_id, OLD.model_id) IS DISTINCT FROM (NEW.ticket_id, NEW.model_id) THEN
        PERFORM store_lsh_hash(OLD.ticket_id, OLD.model_id, NULL, NULL, NULL, NULL);
    END IF;
    target_model_id := NEW.model_id;
    SELECT lsh_center INTO center FROM models WHERE id = target_model_id;
    IF center IS NOT NULL THEN
        PERFORM store_lsh_hash(NEW.ticket_id, NEW.model_id, compute_lsh_hash(NEW.embedding, center), NEW.status, NEW.category, NEW.created_at);
    END IF;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION sync_lsh_hash FROM PUBLIC;
COMMENT ON FUNCTION sync_lsh_hash IS 'The trigger function that maintains lsh_hashes for every write to embeddings.';

CREATE TRIGGER "Add hash" AFTER INSERT ON embeddings FOR EACH ROW
WHEN (NEW.embedding IS NOT NULL) EXECUTE FUNCTION sync_lsh_hash();
-- This name sorts before the foreign key's "RI_..." trigger, which would reject a changed ticket_id.
CREATE TRIGGER "Maintain hash" AFTER UPDATE OF ticket_id, model_id, embedding, status, category, created_at ON embeddings FOR EACH ROW
WHEN (NEW.embedding IS NOT NULL OR OLD.embedding IS NOT NULL) EXECUTE FUNCTION sync_lsh_hash();
-- In other sessions the foreign key cascades.
CREATE TRIGGER "Delete hash" AFTER DELETE ON embeddings FOR EACH ROW
WHEN (current_setting('session_replication_role') = 'replica') EXECUTE FUNCTION sync_lsh_hash();

-- lsh_center outlives the deletion of tickets, so it is never the mean of a few.
CREATE FUNCTION propose_lsh_center(target_model_id integer) RETURNS vector
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    min_sample_size CONSTANT integer := 100;
    -- As a fraction of the typical distance between a vector and the centroid. Sampling alone causes 0.1.
    max_drift CONSTANT double precision := 0.5;
    model models;
BEGIN
    SELECT * INTO model FROM models WHERE id = target_model_id;
    IF model.sample_size < min_sample_size THEN
        RETURN CASE WHEN model.lsh_center IS NULL THEN array_fill(0, ARRAY[model.dimensions])::vector END;
    END IF;
    RETURN CASE
        WHEN model.lsh_center IS NULL
            OR l2_distance(model.lsh_center, model.centroid) > max_drift * sqrt(greatest(1 - vector_norm(model.centroid) ^ 2, 1e-6))
        THEN model.centroid
    END;
END $$;
COMMENT ON FUNCTION propose_lsh_center IS 'A new lsh_center for a model that has none or whose vectors have drifted from it; otherwise null.';

CREATE FUNCTION start_lsh_build(target_model_id integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    new_center vector;
BEGIN
    -- refresh_statistics takes this lock before it writes to models.
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.statistics'));
    PERFORM calibrate_model(target_model_id);
    new_center := propose_lsh_center(target_model_id);
    IF new_center IS NOT NULL THEN
        UPDATE models SET lsh_center = new_center, is_lsh_ready = false WHERE id = target_model_id;
    END IF;
END $$;
COMMENT ON FUNCTION start_lsh_build IS 'Calibrates a model, and sets its lsh_center unless the current one still fits.';

-- Pages work as in enqueue_page().
CREATE FUNCTION sync_lsh_page(target_model_id integer, after_id text, OUT last_id text, OUT skipped_count integer)
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    page_size CONSTANT integer := 500;
    -- scale_vector() detoasts it once, instead of for each row.
    center CONSTANT vector := (SELECT scale_vector(lsh_center, 1) FROM models WHERE id = target_model_id AND lsh_center IS NOT NULL);
    candidate record;
    locked_row record;
BEGIN
    skipped_count := 0;
    FOR candidate IN
        SELECT e.ticket_id, h.hash IS NOT DISTINCT FROM compute_lsh_hash(e.embedding, center) AND (
            h.hash IS NULL OR (h.status, h.category, h.created_at) IS NOT DISTINCT FROM (e.status, e.category, e.created_at)
        ) AS is_current
        FROM embeddings AS e
        LEFT JOIN lsh_hashes AS h ON h.ticket_id = e.ticket_id AND h.model_id = target_model_id AND h.ticket_id > after_id
        WHERE e.model_id = target_model_id AND e.ticket_id > after_id ORDER BY e.ticket_id LIMIT page_size
    LOOP
        last_id := candidate.ticket_id;
        CONTINUE WHEN candidate.is_current;
        SELECT embedding, status, category, created_at INTO locked_row
        FROM embeddings WHERE ticket_id = last_id AND model_id = target_model_id FOR SHARE SKIP LOCKED;
        IF FOUND THEN
            PERFORM store_lsh_hash(
                last_id, target_model_id, compute_lsh_hash(locked_row.embedding, center), locked_row.status, locked_row.category, locked_row.created_at
            );
        ELSE
            skipped_count := skipped_count + 1;
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION sync_lsh_page IS
    'Corrects a model''s rows of lsh_hashes for the tickets after after_id. Without an lsh_center, it deletes them.';
