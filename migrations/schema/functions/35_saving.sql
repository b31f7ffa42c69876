-- With digests, a vector is stored only if the ticket's text is unchanged and its row is not locked.
-- Without, the caller has just written the tickets and holds their locks.
CREATE FUNCTION store_vectors(
    model_name text, ids text[], vectors real[], digests bytea[] DEFAULT NULL, are_supplied boolean DEFAULT false
) RETURNS integer LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- Release 0.1.0 did not record who made a vector. One this far from the model's own is a caller's.
    min_own_cosine CONSTANT double precision := 0.25;
    target_model_id integer;
    target_ticket_id text;
    components real[];
    new_embedding vector;
    expected_digest bytea;
    stored record;
    row_index integer := 0;
    stored_count integer := 0;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('ticketsearch.model'));
    SELECT id INTO target_model_id FROM models WHERE name = model_name AND dimensions = array_length(vectors, 2);
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    FOREACH components SLICE 1 IN ARRAY vectors LOOP
        row_index := row_index + 1;
        target_ticket_id := ids[row_index];
        new_embedding := components;
        IF digests IS NOT NULL THEN
            expected_digest := digests[row_index];
            SELECT is_supplied, 1 - (embedding <=> new_embedding) AS cosine, queued_at IS NOT NULL AND attempts IS NULL AS is_requeued
            INTO stored FROM embeddings WHERE ticket_id = target_ticket_id AND model_id = target_model_id AND digest = expected_digest
            FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND OR stored.is_requeued OR stored.is_supplied;
            IF stored.is_supplied IS NULL AND stored.cosine < min_own_cosine THEN
                UPDATE embeddings SET is_supplied = true, queued_at = NULL, due_at = NULL, attempts = NULL, error = NULL
                WHERE ticket_id = target_ticket_id AND model_id = target_model_id;
                CONTINUE;
            END IF;
        END IF;
        UPDATE embeddings
        SET embedding = new_embedding, is_supplied = are_supplied, queued_at = NULL, due_at = NULL, attempts = NULL, error = NULL
        WHERE ticket_id = target_ticket_id AND model_id = target_model_id
            AND (embedding IS DISTINCT FROM new_embedding OR queued_at IS NOT NULL);
        stored_count := stored_count + FOUND::int;
    END LOOP;
    RETURN stored_count;
END $$;
COMMENT ON FUNCTION store_vectors IS 'Stores one row of vectors for each of ids. Returns how many changed; null if the model is gone.';

CREATE FUNCTION save_tickets(
    ticket_rows json, model_name text DEFAULT NULL, ids text[] DEFAULT NULL, vectors real[] DEFAULT NULL,
    are_supplied boolean DEFAULT true, OUT written integer, OUT embedded integer
) LANGUAGE plpgsql AS $$
BEGIN
    WITH changed AS (
        INSERT INTO ticketsearch.tickets AS t
            (id, title, description, resolution, status, category, created_at, resolved_at, attributes)
        SELECT * FROM json_to_recordset(ticket_rows) AS r (
            id text, title text, description text, resolution text, status text, category text,
            created_at timestamptz, resolved_at timestamptz, attributes jsonb
        )
        ON CONFLICT (id) DO UPDATE SET
            title = excluded.title, description = excluded.description, resolution = excluded.resolution,
            status = excluded.status, category = excluded.category, created_at = excluded.created_at,
            resolved_at = excluded.resolved_at, attributes = excluded.attributes
        WHERE (t.title, t.description, t.resolution, t.status, t.category, t.created_at, t.resolved_at, t.attributes)
            IS DISTINCT FROM (excluded.title, excluded.description, excluded.resolution, excluded.status,
                excluded.category, excluded.created_at, excluded.resolved_at, excluded.attributes)
        RETURNING t.id
    )
    SELECT count(*) INTO written FROM changed;  -- on Citus, ROW_COUNT would include unchanged rows
    embedded := CASE WHEN vectors IS NULL THEN 0 ELSE ticketsearch.store_vectors(model_name, ids, vectors, NULL, are_supplied) END;
END $$;
COMMENT ON FUNCTION save_tickets IS 'Upserts tickets and stores their vectors in one statement, which is atomic in autocommit too.';
